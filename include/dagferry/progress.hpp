// How long work reports on itself, as it goes and at its end.
#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "dagferry/cid.hpp"

namespace dagferry {

// Later releases may add phases.
enum class Phase : std::uint8_t {
  hashing,   // Reading files or a CAR into the repo.
  checking,  // Going through what is already here.
  connecting,
  queued,  // The request is out, and no block has come yet.
  transferring,
  paused,      // By either side.
  stalled,     // No data moves, or the connection is lost. It waits to restart.
  restarting,  // It is dialling again, or awaits the answer.
  pausing,     // A pause was asked for, and data that is already on its way is still going out.
  searching,   // For a provider of the next block, or for what a name stands for.
};

std::string_view to_string(Phase phase);

enum class Route : std::uint8_t { direct, relayed };

std::string_view to_string(Route route);

struct Progress {
  Phase phase = Phase::checking;
  // Each CID counts once, and identity CIDs not at all.
  std::uint64_t blocks = 0;
  // A repeated subtree counts at every place where it occurs. Never goes down, and counts nothing
  // twice after a restart.
  std::uint64_t bytes = 0;
  // Absent while unknown, or if the DAG's own claim proves wrong. Equal to `bytes` on completion.
  std::optional<std::uint64_t> total_bytes;
  // How far the check of a continued transfer's earlier output has got, out of `bytes`.
  std::optional<std::uint64_t> checked_bytes;
  // Messages in this run, both ways, and the bodies of gateways' responses.
  std::uint64_t wire_bytes = 0;
  // The way that data goes, or last went, in this run. `relayed` if that of any source does.
  std::optional<Route> route;
};

struct MissingLink {
  Cid cid;
  // Entry names and map keys from the root. Raw bytes, which need escaping for display.
  std::string path;
  // Why, if known. Safe to print.
  std::string reason;
};

// Links whose blocks could not be had, each CID once.
struct Missing {
  // The first 1,000.
  std::vector<MissingLink> links;
  std::uint64_t count = 0;
};

struct SkippedEntry {
  // Under the file or folder that was read or written. Raw bytes, which need escaping for display.
  std::string path;
  // Safe to print.
  std::string reason;
};

// Files, folders and symlinks that could not be read, or could not be made.
struct Skipped {
  // The first 1,000.
  std::vector<SkippedEntry> entries;
  std::uint64_t count = 0;
};

// What a fetch did to one file, symlink or empty folder of its destination.
struct Change {
  enum class Kind : std::uint8_t {
    added,
    changed,  // In its bytes, its kind or its mode.
    removed,
    conflict,  // The user wrote it, so it was kept.
  };

  Kind kind = Kind::added;
  // Both are under the destination, or are names beside it if that is one file. Raw bytes, which
  // need escaping for display.
  std::string path;
  // Of a conflict: where the user's version is now.
  std::string kept_as;
};

std::string_view to_string(Change::Kind kind);

struct Changes {
  std::uint64_t added = 0;
  std::uint64_t changed = 0;
  std::uint64_t removed = 0;
  std::uint64_t conflicts = 0;
  // Of an update: all in a dry run, and otherwise the first 1,000 of each kind.
  std::vector<Change> list;
};

// What one source of a fetch gave, in this run.
struct SourceShare {
  // A peer's ID, or a gateway's URL. Safe to print.
  std::string source;
  // Verified, and not here before.
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;
  // Among several sources: its last trouble, if it gave nothing after that.
  std::optional<Error> error;
};

struct Outcome {
  enum class Status : std::uint8_t {
    completed,    // Everything asked for is there and verified.
    partial,      // All is there but what `missing` and `skipped` name.
    failed,       // `error` names the cause.
    interrupted,  // Stopped by the caller.
    cancelled,    // By either side.
  };

  // In every case what was verified is kept, and the same request continues from there.
  Status status = Status::failed;
  Progress progress;
  Missing missing;
  // Set unless completed or partial.
  std::optional<Error> error;
  // In this run.
  std::uint32_t restarts = 0;
  // Its ID in the journal. Empty if it only read the repo, or never started.
  std::string transfer;
  // Of a fetch, in the order of the request.
  std::vector<SourceShare> sources;
  // Of a fetch of files, in this run.
  Skipped skipped;
  Changes changes;
  // Of a fetch that began: its root, which for a name is known only now.
  Cid root;
  // Of a fetch by a peer's name: the sequence number of that version.
  std::uint64_t sequence = 0;
};

std::string_view to_string(Outcome::Status status);

class Transfer;

// Lets the caller of a blocking function watch and stop it. Callbacks run on the caller's thread,
// and must not throw.
struct Watch {
  std::function<void(const Progress&)> on_progress;
  // Something that a user should know, such as a file that was left out. Safe to print.
  std::function<void(std::string_view)> on_notice;
  std::stop_token stop;
  // Hears of each transfer that the call starts, so that another thread can pause, resume or cancel
  // it. Only the call itself may wait for it.
  std::function<void(const Transfer&)> on_start;
};

}  // namespace dagferry
