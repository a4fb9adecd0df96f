#include "io/output_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "core/context.hpp"
#include "io/format.hpp"
#include "io/output_file.hpp"
#include "io/permissions.hpp"

namespace sievemm::io {
namespace {

namespace fs = std::filesystem;

fs::path without_final_slash(const fs::path& path) { return path.has_filename() ? path : path.parent_path(); }

void require_empty(const fs::path& folder) {
  std::error_code unlisted;
  const std::vector<fs::path> entries(fs::directory_iterator(folder, unlisted), {});
  if (entries.empty()) return;
  const auto is_unfinished = [](const fs::path& entry) { return entry.filename().native().starts_with(kHiddenPrefix); };
  if (std::ranges::all_of(entries, is_unfinished)) {
    refuse("The folder holds {}, from a run that was killed or is still going. Remove that, or choose another name.",
           entries[0].filename().native());
  }
  refuse("The folder is not empty, and nothing in it is replaced. Remove it, or choose another name.");
}

std::error_code make_folder(const fs::path& folder, const std::vector<std::string>& sources) {
  const mode_t permissions = permissions_in(folder.parent_path(), sources);
  return {mkdir(folder.c_str(), permissions) == 0 ? 0 : errno, std::generic_category()};
}

struct Move {
  fs::path from;
  fs::path to;
};

/// Makes all the moves, or undoes those that it made and returns what went wrong.
std::error_code move_all(const std::vector<Move>& moves) {
  std::error_code error;
  for (std::size_t made = 0; made < moves.size(); ++made) {
    error = rename_to_free_name(moves[made].from, moves[made].to);
    if (!error) continue;
    for (std::error_code stuck; made-- > 0;) fs::rename(moves[made].to, moves[made].from, stuck);
    break;
  }
  return error;
}

/// Moves the new files from `hidden` into `folder`. The earlier ones wait in a folder beside it until all are in.
std::error_code replace_files(const fs::path& hidden, const fs::path& folder, const std::vector<std::string>& obsolete,
                              const std::string& last) {
  const fs::path earlier = folder / hidden_name();
  std::error_code error;
  std::vector<Move> moves;
  const auto set_aside = [&](const std::string& name) {
    std::error_code missing;
    const fs::file_status status = fs::symlink_status(folder / name, missing);
    if (exists(status) && !is_directory(status)) moves.push_back({folder / name, earlier / name});
  };
  std::ranges::for_each(obsolete, set_aside);
  for (const fs::path& entry : fs::directory_iterator(hidden, error)) {
    if (entry.filename() != last) moves.push_back({entry, folder / entry.filename()});
  }
  moves.push_back({hidden / last, folder / last});
  if (!error) fs::create_directory(earlier, error);
  if (!error) error = move_all(moves);
  std::error_code ignored;
  if (!error) fs::remove_all(earlier, ignored);
  fs::remove(earlier, ignored);  // only if it is empty, so a file that could not be put back is kept
  return error;
}

}  // namespace

OutputFolder::OutputFolder(const std::string& path, const std::vector<std::string>& sources,
                           const std::optional<std::vector<std::string>>& replaced)
    : path_(without_final_slash(path)),
      existed_(is_folder(path)),
      hidden_((existed_ ? path_ : path_.parent_path()) / hidden_name()),
      may_hold_files_(replaced.has_value()) {
  std::error_code error;
  if (path.empty()) refuse("The output has no name. Give it one.");
  if (!existed_ && fs::exists(fs::symlink_status(path_, error))) {
    refuse("It exists and is not a folder. Choose another name for the output.");
  }
  if (existed_ && !may_hold_files_) require_empty(path_);
  require_writable(path_);
  for (const std::string& name : replaced.value_or(std::vector<std::string>())) {
    if (!is_folder(path_ / name)) about(name, [&] { replaced_.try_emplace(name, path_ / name, ACCESSPERMS); });
  }
  error = make_folder(hidden_, sources);
  if (!error) return;
  if (error == std::errc::no_space_on_device || error == std::errc::io_error)
    fail("Cannot write it: {}. Make room, or choose another disk.", error.message());
  refuse("Cannot create it: {}. Choose a place in a folder that exists and that you may write to.", error.message());
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(hidden_, ignored);
}

mode_t OutputFolder::permissions_from(const std::vector<std::string>& sources) const {
  return permissions_in(hidden_, sources);
}

std::int64_t OutputFolder::write(const std::string& name, std::string_view bytes, mode_t permissions) const {
  return about(name, [&] {
    OutputFile file(place(name, permissions));
    file.write_at(0, bytes);
    return file.commit();
  });
}

std::int64_t OutputFolder::copy(const std::string& name, const fs::path& source) const {
  const Descriptor input(open((source / name).c_str(), O_RDONLY | O_CLOEXEC));
  if (input.number() < 0) refuse("Cannot open {} to copy it: {}.", (source / name).native(), system_reason());
  return about(name, [&] {
    fs::path folder;
    for (const fs::path& step : fs::path(name).parent_path()) {
      folder /= step;
      if (is_folder(hidden_ / folder)) continue;
      if (const auto error = make_folder(hidden_ / folder, {source / folder})) {
        fail("Cannot make its folder: {}.", error.message());
      }
    }
    OutputFile file(place(name, permissions_from({source / name})));
    std::string buffer(1 << 20, '\0');
    for (std::int64_t offset = 0;;) {
      const ssize_t count = pread(input.number(), buffer.data(), buffer.size(), offset);
      if (count == 0) return file.commit();
      if (count < 0) fail("Cannot read the original: {}.", system_reason());
      file.write_at(offset, std::string_view(buffer).substr(0, count));
      offset += count;
    }
  });
}

void OutputFolder::require_unchanged(const std::vector<std::string>& obsolete) const {
  std::error_code missing;
  if (!existed_) {
    if (fs::exists(fs::symlink_status(path_, missing))) refuse_newcomer();
    return;
  }
  for (const fs::path& entry : fs::directory_iterator(path_, missing)) {
    if (!may_hold_files_ && entry.filename() != hidden_.filename()) about(entry.filename().native(), refuse_newcomer);
  }
  for (const std::string& name : obsolete) {
    const auto earlier = replaced_.find(name);
    if (earlier != replaced_.end()) {
      about(name, [&] { earlier->second.require_unchanged(); });
    } else if (!is_folder(path_ / name)) {
      about(name, refuse_newcomer);
    }
  }
}

void OutputFolder::commit(const std::vector<std::string>& obsolete, const std::string& last) {
  require_unchanged(obsolete);
  const std::error_code error = existed_ ? replace_files(hidden_, path_, obsolete, last) : move_all({{hidden_, path_}});
  if (error) fail("Cannot move the finished files into place: {}. No file was changed.", error.message());
}

}  // namespace sievemm::io
