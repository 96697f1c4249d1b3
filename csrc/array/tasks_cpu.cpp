#include "array/tasks_cpu.h"

namespace torchdali::array {
namespace {

template <class Element>
void remap_from(const Remap& task, int depth, Remap::Place place) {
  const RemapAxis axis = task.axes[depth];
  if (depth + 2 < task.axis_count) {
    for (int i = 0; i < axis.size; ++i) {
      remap_from<Element>(task, depth + 1, task.advance(place, axis, i));
    }
    return;
  }
  const Remap local = task;  // Stores of bytes could alias the original, which would be read anew.
  if (depth + 1 == task.axis_count) {
    for (int i = 0; i < axis.size; ++i) local.move<Element>(local.advance(place, axis, i));
    return;
  }
  const RemapAxis last = task.axes[depth + 1];
  for (int i = 0; i < axis.size; ++i) {
    const Remap::Place row = local.advance(place, axis, i);
    for (int j = 0; j < last.size; ++j) local.move<Element>(local.advance(row, last, j));
  }
}

void run(const Remap& task) {
  task.with_element_type([&](auto element) { remap_from<decltype(element)>(task, 0, {}); });
}

template <class Task>
void run(const Task task) {
  for (int i = 0; i < task.extents[0]; ++i) {
    for (int j = 0; j < task.extents[1]; ++j) {
      for (int k = 0; k < task.extents[2]; ++k) task.make(i, j, k);
    }
  }
}

}  // namespace

void run_task(Kind kind, const void* tasks, int index) {
  with_task_type(kind, [&](auto type) { run(static_cast<const decltype(type)*>(tasks)[index]); });
}

}  // namespace torchdali::array
