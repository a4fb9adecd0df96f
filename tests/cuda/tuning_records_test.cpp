#include "cuda/launch/tuning_records.hpp"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <functional>
#include <thread>

#include "cuda/jit/compiler.hpp"
#include "cuda/plan/planner.hpp"
#include "plan/problems.hpp"
#include "sievemm/error.hpp"
#include "support/scratch_folder.hpp"

namespace sievemm::gpu {
namespace {

namespace fs = std::filesystem;
using kernels::Type;
using ::testing::HasSubstr;
using testing::ScopedVariable;
using ::testing::ThrowsMessage;

RecordKey key_for(std::int64_t tokens) { return {"H100", plan::sparse_problem(Type::f16, 4096, 4096, tokens)}; }

/// A candidate that the planner would never pick.
plan::Choice slowest(const RecordKey& key) {
  return std::ranges::max(plan::estimates(key.problem, {}), {}, &plan::Estimate::us).choice;
}

class Records : public ::testing::Test {
 protected:
  std::string found(const RecordKey& wanted) const {
    const std::optional<plan::Choice> choice = records.find(wanted);
    return choice ? plan::describe(*choice) : "none";
  }

  std::string save(const RecordKey& tuned) const {
    records.save(tuned, slowest(tuned));
    return plan::describe(slowest(tuned));
  }

  fs::path only_file() const { return *fs::directory_iterator(folder.path); }

  const testing::ScratchFolder folder{"records"};
  const TuningRecords records{folder.path};
  const RecordKey key = key_for(16);
};

TEST_F(Records, EveryCandidateComesBackAsItWasSaved) {
  for (const std::int64_t tokens : {1, 64, 2048}) {
    for (const int capability : {80, 90}) {
      RecordKey tuned = key_for(tokens);
      tuned.problem.target = plan::target_of(capability);
      for (const plan::Choice& choice : plan::candidates(tuned.problem, {})) {
        records.save(tuned, choice);
        const plan::Choice back = records.find(tuned).value();
        EXPECT_TRUE(back.config == choice.config && back.sharing == choice.sharing && back.parts == choice.parts)
            << plan::describe(choice);
      }
    }
  }
}

TEST_F(Records, DecideOnlyWhereTheCallerNamesNoShape) {
  const std::string winner = save(key);
  ASSERT_NE(winner, plan::describe(plan::choose(key.problem, {})));
  EXPECT_EQ(plan::describe(choose(key, {}, records)), winner);
  for (const PlanOptions& named : {PlanOptions{.block = TileShape{128, 32, 128}}, {.stages = 2}, {.split_k = 3}}) {
    EXPECT_EQ(plan::describe(choose(key, named, records)), plan::describe(plan::choose(key.problem, named)));
  }
}

TEST_F(Records, ServeNoOtherGpuOrProblem) {
  save(key);
  const std::vector<std::function<void(RecordKey&)>> changes{
      [](RecordKey& other) { other.gpu_name = "H200"; },
      [](RecordKey& other) { other.problem.multiprocessors = 114; },
      [](RecordKey& other) { other.problem.target = plan::target_of(80); },
      [](RecordKey& other) { other.problem.rows += 64; },
      [](RecordKey& other) { other.problem.columns += 64; },
      [](RecordKey& other) { other.problem.operands.layout = Layout::dense; },
      [](RecordKey& other) { other.problem.operands.w = other.problem.operands.x = Type::bf16; }};
  for (const auto& change : changes) {
    RecordKey other = key;
    change(other);
    EXPECT_EQ(found(other), "none");
  }
}

TEST_F(Records, ServeFewerTokensThatMakeAsManyBlocks) {
  const std::string at_8 = save(key_for(8));
  const std::string at_16 = save(key_for(16));
  const std::string at_2048 = save(key_for(2048));
  for (const std::int64_t tokens : {1, 2, 5, 8}) EXPECT_EQ(found(key_for(tokens)), at_8);
  for (const std::int64_t tokens : {9, 16}) EXPECT_EQ(found(key_for(tokens)), at_16);
  EXPECT_EQ(found(key_for(2040)), at_2048);
  for (const std::int64_t tokens : {17, 1100, 2049}) EXPECT_EQ(found(key_for(tokens)), "none");

  const plan::Choice exact = plan::choose(key_for(12).problem, {});
  records.save(key_for(12), exact);
  EXPECT_EQ(found(key_for(12)), plan::describe(exact));
  EXPECT_EQ(found(key_for(11)), at_16);
}

TEST_F(Records, ServeTheCountsThatMatmulRoundsUpToThem) {
  const plan::Choice at_320 = plan::choose(key_for(320).problem, {});
  records.save(key_for(320), at_320);
  EXPECT_EQ(found(key_for(300)), plan::describe(at_320));
  for (const std::int64_t tokens : {256, 321}) EXPECT_EQ(found(key_for(tokens)), "none");
}

TEST_F(Records, OfABitmapServeMasksAboutAsSparseAndAsEven) {
  const plan::TestProblem even(4096, 4096, 16);
  const plan::TestProblem uneven(4096, 4096, 16, [](std::int64_t row) { return row < 16 ? 0.6 : 0.2; });
  const std::string winner = save({"H100", even, 0.7});
  for (const double sparsity : {0.68, 0.72}) EXPECT_EQ(found({"H100", even, sparsity}), winner);
  for (const double sparsity : {0.66, 0.74}) EXPECT_EQ(found({"H100", even, sparsity}), "none");
  EXPECT_EQ(found({"H100", uneven, 0.7}), "none");
}

TEST_F(Records, AnyDamagedByteOrCutIsIgnored) {
  save(key);
  const fs::path file = only_file();
  for (std::uintmax_t place = 0, size = fs::file_size(file); place < size; ++place) {
    std::fstream(file, std::ios::in | std::ios::out | std::ios::binary).seekp(static_cast<int>(place)).put('#');
    EXPECT_EQ(found(key), "none") << "damaged at " << place;
    save(key);
    fs::resize_file(file, place);
    EXPECT_EQ(found(key), "none") << "cut at " << place;
    save(key);
  }
}

TEST_F(Records, OneFromOtherSourcesIsIgnored) {
  const std::string winner = save(key);
  std::string key_line;
  std::ifstream file(only_file());
  std::getline(std::getline(file, key_line), key_line);
  const std::string rest = KeyedFiles::value_in(only_file())->substr(sources_digest().size());
  const KeyedFiles files(folder.path, ".tuning");
  ASSERT_FALSE(files.store(key_line, digest("other sources") + rest));
  EXPECT_EQ(found(key), "none");
  ASSERT_FALSE(files.store(key_line, sources_digest() + rest));
  EXPECT_EQ(found(key), winner);
}

TEST_F(Records, OneThatNamesNoCandidateIsIgnored) {
  std::vector<plan::Choice> strangers(3, slowest(key));
  strangers[0].config.stages = 99;
  strangers[1].config.staged_tokens = 8;  // which the words don't show
  strangers[2].parts = 1000;
  strangers.push_back(plan::choose(key.problem, {.block = TileShape{192, 16, 128}}));
  for (const plan::Choice& stranger : strangers) {
    records.save(key, stranger);
    EXPECT_EQ(found(key), "none");
  }
}

TEST_F(Records, TunersAtOnceLoseNothing) {
  std::vector<std::jthread> tuners;
  tuners.reserve(16);
  for (int i = 0; i < 16; ++i) tuners.emplace_back([this, i] { save(key_for(100 + i / 2)); });
  tuners.clear();
  for (int tokens = 100; tokens < 108; ++tokens) EXPECT_NE(found(key_for(tokens)), "none");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path), {}), 8);
}

/// Runs `work` in a new process that may write only a few bytes to a file, and returns how that ended.
int status_on_a_full_disk(void (*on_overflow)(int), const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    const rlimit few{20, 20};
    const rlimit none{0, 0};
    setrlimit(RLIMIT_FSIZE, &few);
    setrlimit(RLIMIT_CORE, &none);
    std::signal(SIGXFSZ, on_overflow);
    try {
      work();
    } catch (const SystemError&) {
      _exit(3);
    }
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

TEST_F(Records, ASaveThatFailsOrIsKilledHalfwayLeavesTheEarlierRecord) {
  const std::string winner = save(key);
  const auto replace = [&] { records.save(key, plan::choose(key.problem, {})); };
  EXPECT_TRUE(::testing::ExitedWithCode(3)(status_on_a_full_disk(SIG_IGN, replace)));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path), {}), 1);
  EXPECT_TRUE(::testing::KilledBySignal(SIGXFSZ)(status_on_a_full_disk(SIG_DFL, replace)));
  EXPECT_EQ(found(key), winner);
}

TEST_F(Records, AFolderThatCannotBeWrittenIsAnErrorOnlyToSaveIn) {
  std::ofstream(folder.path) << "a file where the folder should be";
  EXPECT_EQ(found(key), "none");
  EXPECT_THAT([&] { records.require_writable(); }, ThrowsMessage<SystemError>(HasSubstr("SIEVEMM_TUNING_DIR")));
  EXPECT_THAT([&] { save(key); }, ThrowsMessage<SystemError>(HasSubstr(folder.path.string())));
}

TEST_F(Records, CanBeTurnedOff) {
  save(key);
  const ScopedVariable where("SIEVEMM_TUNING_DIR", folder.path);
  const auto is_found_with = [&](const char* setting) {
    const ScopedVariable variable("SIEVEMM_TUNING", setting);
    return TuningRecords::in_use().find(key).has_value();
  };
  EXPECT_TRUE(is_found_with(""));
  EXPECT_TRUE(is_found_with("on"));
  EXPECT_FALSE(is_found_with("Off"));
  EXPECT_THAT([&] { is_found_with("no"); }, ThrowsMessage<InputError>(HasSubstr("on or off")));
}

}  // namespace
}  // namespace sievemm::gpu
