#include "postgres/schema.hpp"

namespace dagferry::postgres {
namespace {

// docs/internals/fleet.md explains the tables. A format never changes once it is released.
constexpr const char* fleet_format_1 = R"(
  DO $$ BEGIN
    -- IF NOT EXISTS needs the right to create a schema even if this one is there.
    IF to_regnamespace('dagferry') IS NULL THEN CREATE SCHEMA dagferry; END IF;
  END $$;
  CREATE TABLE fleet (
    format bigint NOT NULL, id bigint NOT NULL DEFAULT 0, secret bytea NOT NULL DEFAULT '',
    store bytea NOT NULL DEFAULT '', revision bigint NOT NULL DEFAULT 0);
  INSERT INTO fleet VALUES (0);
  CREATE TABLE nodes (
    id bigint PRIMARY KEY, host bytea NOT NULL, version bytea NOT NULL, seen timestamptz NOT NULL,
    peer bytea NOT NULL DEFAULT '', is_serving boolean NOT NULL DEFAULT false);
  CREATE VIEW live_nodes AS SELECT id FROM nodes WHERE seen > now() - interval '10 seconds';
  CREATE TABLE locks (
    id bigint PRIMARY KEY, name bytea NOT NULL, node bigint NOT NULL, is_shared boolean NOT NULL);
  CREATE TABLE marks (name bytea PRIMARY KEY);

  CREATE SEQUENCE saved_order;
  CREATE TABLE shares (
    id bigserial PRIMARY KEY, key bytea, path bytea NOT NULL DEFAULT '',
    added boolean NOT NULL DEFAULT false, attributes bytea NOT NULL DEFAULT '',
    is_private boolean NOT NULL DEFAULT false, profile bytea NOT NULL DEFAULT '',
    versions bigint NOT NULL DEFAULT 1, is_copied boolean NOT NULL DEFAULT false,
    members bigint NOT NULL DEFAULT 0, saved_order bigint NOT NULL DEFAULT 0,
    node bigint NOT NULL DEFAULT 0, push_key bytea UNIQUE);
  CREATE INDEX ON shares USING hash (key);
  CREATE TABLE roots (
    share bigint REFERENCES shares ON DELETE CASCADE, position bigint, cid bytea NOT NULL,
    bytes bigint NOT NULL, complete boolean NOT NULL, created bigint NOT NULL,
    sequence bigint NOT NULL, version_attributes bytea NOT NULL, has_omissions boolean NOT NULL,
    PRIMARY KEY (share, position));
  CREATE TABLE former_versions (
    cid bytea, share bigint REFERENCES shares ON DELETE CASCADE, attributes bytea NOT NULL,
    PRIMARY KEY (cid, share));
  CREATE TABLE sequences (name bytea PRIMARY KEY, sequence bigint NOT NULL);
  CREATE TABLE grants (
    label bytea PRIMARY KEY, root bytea NOT NULL, peer bytea NOT NULL, secret bytea NOT NULL,
    created bigint NOT NULL, expires bigint NOT NULL, is_of_send boolean NOT NULL,
    name bytea NOT NULL);
  CREATE TABLE outputs (
    request bytea PRIMARY KEY, root bytea NOT NULL, checkpoint bytea NOT NULL,
    walked_to_end boolean NOT NULL, attributes bytea NOT NULL, saved bigint NOT NULL);

  CREATE SEQUENCE file_ranges;
  CREATE SEQUENCE collections;
  CREATE TABLE files (
    id bigint PRIMARY KEY, path bytea NOT NULL, staging bytea NOT NULL, is_pack boolean NOT NULL,
    fingerprint bytea NOT NULL, extent bigint NOT NULL, import_method bytea NOT NULL,
    content bytea NOT NULL, content_total_size bigint NOT NULL, whole_share bigint NOT NULL,
    node bigint NOT NULL, used_in bigint NOT NULL);
  CREATE INDEX ON files (path);
  CREATE INDEX ON files (whole_share) WHERE whole_share <> 0;
  CREATE TABLE segments (
    id bigserial PRIMARY KEY, file bigint NOT NULL, share bigint NOT NULL, keys bigint[] NOT NULL,
    entries bytea NOT NULL);
  ALTER TABLE segments ALTER keys SET STORAGE EXTERNAL, ALTER entries SET STORAGE EXTERNAL;
  CREATE INDEX ON segments (file);
  CREATE INDEX ON segments (share, id);
  CREATE TABLE block_keys (key bigint NOT NULL, segment bigint NOT NULL);
  CREATE INDEX ON block_keys (key);

  CREATE TABLE transfers (
    id bytea PRIMARY KEY, channel bytea NOT NULL, finished bigint NOT NULL, body bytea NOT NULL,
    peer bytea NOT NULL, status bigint NOT NULL, created bigint NOT NULL, deadline bigint NOT NULL,
    node bigint NOT NULL, position bigserial, condition bigint, state bytea NOT NULL DEFAULT '');
  CREATE INDEX ON transfers (channel);
  CREATE INDEX ON transfers (finished, node);
  CREATE TABLE commands (
    id bigint PRIMARY KEY, node bigint NOT NULL, transfer bytea NOT NULL, action bytea NOT NULL,
    is_taken boolean NOT NULL DEFAULT false, answer bytea);
)";

constexpr std::array formats{fleet_format_1};

Result<std::uint64_t> stored_format(Connection& connection) {
  if (TRY(connection.number("SELECT count(*) FROM pg_tables WHERE schemaname = 'dagferry' AND "
                            "tablename = 'fleet'")) == 0)
    return 0;
  return static_cast<std::uint64_t>(TRY(connection.number("SELECT format FROM fleet")));
}

}  // namespace

Result<void> prepare_schema(Pool& pool) {
  return pool.transaction([&pool](Connection& connection) -> Result<void> {
    TRY(connection.run("SELECT pg_advisory_xact_lock(hashtext('dagferry schema'))"));
    const std::uint64_t format = TRY(stored_format(connection));
    if (format > formats.size()) {
      return fail(ErrorCode::unsupported,
                  "the catalog {} has format {}, and this dagferry knows only {}; upgrade it",
                  pool.name(), format, formats.size());
    }
    if (format == formats.size()) return {};
    for (const char* script : std::span(formats).subspan(format))
      TRY(connection.run_script(script));
    TRY(connection.run("UPDATE fleet SET format = $1", {formats.size()}));
    return {};
  });
}

}  // namespace dagferry::postgres
