#include "base/os/pipe.hpp"
#include "base/text.hpp"
#include "car/writer.hpp"
#include "repo/output/repo_output.hpp"

namespace dagferry::repo {
namespace {

constexpr std::uint64_t zeros_per_write = 1 << 20;

// A stream has no earlier part to continue, so every run writes it from the start.
class StreamOutput : public RepoOutput {
 public:
  using RepoOutput::RepoOutput;

  Result<storage::Earlier> open() final {
    batch().take_lease(spec().root);
    const bool has_path = spec().descriptor < 0;
    if (has_path) device_ = TRY(batch().repo().file_system().open(spec().path, O_WRONLY));
    pipe_ = std::make_unique<Pipe>(has_path ? device_.descriptor() : spec().descriptor,
                                   has_path ? quote(spec().path) : "the output", spec().stop);
    return storage::Earlier{};
  }

 protected:
  Pipe& pipe() { return *pipe_; }

  // Keeps a fresh block, and reads any other.
  Result<storage::Found> take_in(const storage::Visit& visit) {
    if (visit.fresh != nullptr) TRY(batch().keep(*visit.fresh));
    return visit.found.data ? visit.found : batch().load(visit.step->cid);
  }

 private:
  Result<void> suspend_file() final { return pipe_->flush(); }

  File device_;
  std::unique_ptr<Pipe> pipe_;
};

class CarStream final : public StreamOutput, private storage::WalkSink {
 public:
  using StreamOutput::StreamOutput;

  Result<storage::WalkSink*> begin_walk(bool /*from_checkpoint*/,
                                        ipld::SeenSet& /*seen*/) override {
    return static_cast<storage::WalkSink*>(this);
  }

 private:
  Result<void> on_block(const storage::Visit& visit) override {
    if (!std::exchange(started_, true)) TRY(pipe().write(car::encode_header({&spec().root, 1})));
    if (!visit.first || ipld::is_identity(visit.step->cid)) return {};
    const storage::Found block = TRY(take_in(visit));
    TRY(pipe().write(car::encode_section_head(visit.step->cid, block.size)));
    return pipe().write(block.view());
  }

  bool started_ = false;
};

class FileStream final : public StreamOutput, private unixfs::TreeHandler {
 public:
  using StreamOutput::StreamOutput;

  Result<storage::WalkSink*> begin_walk(bool /*from_checkpoint*/, ipld::SeenSet& seen) override {
    reader_ = std::make_unique<unixfs::TreeReader>(
        spec().target, static_cast<unixfs::TreeHandler&>(*this), batch(), seen);
    return reader_.get();
  }

 private:
  static std::unexpected<Error> not_a_file() {
    return fail(ErrorCode::invalid_argument,
                "only a file can be written to a stream; give a path, or fetch a CAR (--car)");
  }

  Result<void> begin_directory(std::string_view /*name*/,
                               const unixfs::Attributes& /*attributes*/) override {
    return not_a_file();
  }
  Result<void> end_directory(bool /*whole*/) override { return {}; }
  Result<void> symlink(std::string_view /*name*/, std::string_view /*target*/,
                       const unixfs::Attributes& /*attributes*/) override {
    return not_a_file();
  }
  Result<void> begin_file(std::string_view /*name*/, const Cid& /*content*/, std::uint64_t /*size*/,
                          const unixfs::Attributes& /*attributes*/) override {
    return {};
  }
  Result<void> end_file(bool /*whole*/) override { return {}; }

  Result<void> file_block(std::uint64_t offset, const storage::Visit& visit) override {
    return file_bytes(offset, TRY(take_in(visit)).view());
  }

  Result<void> file_zeros(std::uint64_t offset, std::uint64_t size,
                          const storage::Visit* block) override {
    if (block != nullptr && block->fresh != nullptr) TRY(batch().keep(*block->fresh));
    const Bytes zeros(std::min(size, zeros_per_write));
    for (std::uint64_t done = 0; done < size && offset + done == written_; done += zeros.size())
      TRY(file_bytes(offset + done, ByteView(zeros).first(std::min(zeros.size(), size - done))));
    return {};
  }

  // The stream ends at the first gap. Later blocks are kept for the next run.
  Result<void> file_bytes(std::uint64_t offset, ByteView bytes) override {
    if (offset != written_) return {};
    written_ += bytes.size();
    return pipe().write(bytes);
  }

  std::unique_ptr<unixfs::TreeReader> reader_;
  std::uint64_t written_ = 0;
};

}  // namespace

std::unique_ptr<storage::Destination> make_car_stream(Repo& repo, OutputSpec spec) {
  return std::make_unique<CarStream>(repo, std::move(spec));
}

std::unique_ptr<storage::Destination> make_file_stream(Repo& repo, OutputSpec spec) {
  return std::make_unique<FileStream>(repo, std::move(spec));
}

}  // namespace dagferry::repo
