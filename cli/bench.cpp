#include "bench/bench.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "bench/report.hpp"
#include "bench/suites.hpp"
#include "core/context.hpp"
#include "core/text.hpp"
#include "io/format.hpp"
#include "io/output_file.hpp"
#include "parse.hpp"
#include "peers/peers.hpp"
#include "placement.hpp"
#include "rewrite.hpp"
#include "sievemm/cpu.hpp"

namespace sievemm::cli {
namespace {

enum class PeerChoice : std::uint8_t { automatic, none, cublaslt, openblas };

PeerChoice parse_peer(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "auto") return PeerChoice::automatic;
  if (word == "none") return PeerChoice::none;
  if (word == "cublaslt") return PeerChoice::cublaslt;
  if (word == "openblas") return PeerChoice::openblas;
  refuse("'{}' is not a peer. Choose auto, none, cublaslt or openblas.", text);
}

std::int64_t parse_size(std::string_view text) { return parse_positive(text); }

class Bench final : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = {
        {"--m", "LIST", "Rows of W, such as 4096,14336; repeats or cuts --weights",
         into(selection_.m, list_of(parse_size))},
        {"--k", "LIST", "Columns of W; repeats or cuts --weights", into(selection_.k, list_of(parse_size))},
        {"--n", "LIST", "Token counts", into(selection_.n, list_of(parse_size))},
        {"--sparsity", "LIST", "Shares of zeros, such as 0.5,70%", into(selection_.sparsity, list_of(parse_sparsity))},
        {"--suite", "llm|dlmc", "Layers of Llama 3, or the .smtx masks in the folder --weights",
         into(selection_.suite)},
        {"--weights", "FILE[:NAME]", "Time this matrix instead of a random one", into(selection_.weights)},
        flag("--with-uniform", "Also time a uniform mask as sparse as --weights", selection_.with_uniform),
        {"--dtype", "TYPE", "The type of W and X; f16 unless given", into(dtype_, parse_dtype)},
        {"--out-dtype", "TYPE", "The type of Y: that of W, or f32", into(out_dtype_, parse_dtype)},
        {"--peers", "LIST", "What to compare with: auto, none, cublaslt or openblas",
         into(peers_, list_of(parse_peer))},
        {"--csv", "FILE", "Also write the results to this file", into(csv_)},
    };
    placement_.add_options(all);
    return all;
  }

  Status run(Report& output) override {
    std::optional<io::OutputFile> csv;
    if (csv_) {
      if (!selection_.weights.empty()) require_distinct(*csv_, io::parse_spec(selection_.weights).path);
      about(*csv_, [&] { csv.emplace(*csv_); });
    }
    bench::Sweep sweep = make_sweep(output);
    const Device device = sweep.device;
    std::vector<std::string> notes;
    sweep.peers = open_peers(device, sweep.plan.threads, notes);
    const auto timer = device.is_cuda() ? bench::gpu_timer(device) : bench::cpu_timer(sweep.plan.threads);
    bench::Report report{device, describe(sweep), timer->memory_floor(), {}, notes};

    bench::run(sweep, *timer, [&](const bench::Row& row) {
      if (report.rows.empty()) output.print(bench::table_head(report));
      output.print(bench::table_row(report, row));
      report.rows.push_back(row);
    });
    output.print(bench::table_foot(report));
    output.set_json(bench::to_json(report));
    if (csv) {
      about(*csv_, [&] {
        csv->write_at(0, bench::to_csv(report));
        csv->commit();
      });
    }
    return status_of(report.rows, output);
  }

 private:
  bench::Sweep make_sweep(const Report& output) const {
    bench::Sweep sweep;
    sweep.layers = bench::select_layers(selection_);
    sweep.tokens = bench::select_tokens(selection_);
    sweep.types = {dtype_, output_type(dtype_, out_dtype_)};
    sweep.device = placement_.choose(dtype_, output);
    sweep.layout = placement_.layout;
    sweep.plan = placement_.plan;
    if (sweep.plan.threads == 0) sweep.plan.threads = cpu_info().threads;
    return sweep;
  }

  /// Each device has one peer. It may be missing only if the user did not name it.
  std::vector<std::shared_ptr<const bench::Peer>> open_peers(Device device, int threads,
                                                             std::vector<std::string>& notes) const {
    const auto chosen = [&](PeerChoice choice) { return std::ranges::count(peers_, choice) > 0; };
    if (chosen(device.is_cuda() ? PeerChoice::openblas : PeerChoice::cublaslt)) {
      refuse(
          "--peers: cublaslt runs on a GPU and openblas on the CPU, and this run is on {}. Change --peers or --device.",
          name(device));
    }
    const bool named = chosen(PeerChoice::cublaslt) || chosen(PeerChoice::openblas);
    if (!named && !chosen(PeerChoice::automatic)) return {};
    try {
      return {device.is_cuda() ? peers::open_cublaslt(device) : peers::open_openblas(threads)};
    } catch (const SystemError& error) {
      if (named) throw;
      notes.push_back(fmt::format("There is no peer to compare with. {}", error.what()));
      return {};
    }
  }

  static std::string describe(const bench::Sweep& sweep) {
    if (sweep.device.is_cuda()) return cuda_info().gpus.at(sweep.device.index).name;
    return fmt::format("{}, {} thread{}", cpu_info().name, sweep.plan.threads, sweep.plan.threads == 1 ? "" : "s");
  }

  static Status status_of(const std::vector<bench::Row>& rows, const Report& output) {
    const auto count = [&](Verdict verdict) {
      return std::ranges::count_if(
          rows, [=](const bench::Row& row) { return row.verification && row.verification->verdict == verdict; });
    };
    const auto wrong = count(Verdict::wrong);
    if (const auto suspect = count(Verdict::suspect); wrong + suspect > 0) {
      output.note(
          fmt::format("Of {} results, {} are wrong and {} suspect. They have no time.", rows.size(), wrong, suspect));
    }
    return wrong > 0 ? Status::negative_verdict : Status::success;
  }

  bench::Selection selection_;
  Placement placement_;
  DType dtype_ = DType::f16;
  std::optional<DType> out_dtype_;
  std::vector<PeerChoice> peers_{PeerChoice::automatic};
  std::optional<std::string> csv_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace sievemm::cli
