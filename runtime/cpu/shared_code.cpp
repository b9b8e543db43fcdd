// One loaded copy of each object file, for all the problems and contexts of a process.
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "cpu/jit.h"
#include "util/fork.h"

namespace gemmsmith::cpu {
namespace {

class Entry;

// Each key points into its entry.
struct Table {
  std::mutex mutex;
  std::map<std::string_view, std::weak_ptr<const Entry>> entries;
};

// Never destroyed, since a kernel in static storage may outlive it.
Table& table() {
  static Table& table = *new Table;
  return table;
}

template <class Use>
auto with_entries(const Use& use) {
  const NoFork no_fork;  // Also while the table is made.
  const std::scoped_lock lock(table().mutex);
  return use(table().entries);
}

class Entry {
 public:
  explicit Entry(const Binary& binary) : bytes_(binary.bytes), object_(binary) {}
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  // A newer entry for the same code may have taken this one's place.
  ~Entry() {
    with_entries([&](auto& entries) {
      const auto found = entries.find(bytes_);
      if (found != entries.end() && found->first.data() == bytes_.data()) entries.erase(found);
    });
  }

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] const LoadedObject& object() const { return object_; }

 private:
  std::string bytes_;
  LoadedObject object_;
};

}  // namespace

// Threads that miss the same code at once each load it, and later ones share the last copy.
std::shared_ptr<const LoadedObject> load_shared(const Binary& binary) {
  std::shared_ptr<const Entry> entry = with_entries([&](auto& entries) {
    const auto found = entries.find(binary.bytes);
    return found != entries.end() ? found->second.lock() : nullptr;
  });
  if (!entry) {
    entry = std::make_shared<const Entry>(binary);
    with_entries([&](auto& entries) {
      entries.erase(entry->bytes());
      entries.emplace(entry->bytes(), entry);
    });
  }
  return {entry, &entry->object()};
}

}  // namespace gemmsmith::cpu
