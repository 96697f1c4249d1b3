// Python knows a native object by a number, which is never zero and never used again. A call keeps
// the object alive while it runs.
#pragma once

#include <cstdint>
#include <memory>
#include <typeinfo>

namespace torchdali::bindings {

int64_t add_object(std::shared_ptr<void> object, const std::type_info& type);
// Both throw std::logic_error unless the handle is that of a live object of the type.
std::shared_ptr<void> find_object(int64_t handle, const std::type_info& type);
void remove_object(int64_t handle, const std::type_info& type);

template <class T, class... Arguments>
int64_t create(Arguments&&... arguments) {
  return add_object(std::make_shared<T>(std::forward<Arguments>(arguments)...), typeid(T));
}

template <class T>
std::shared_ptr<T> object_at(int64_t handle) {
  return std::static_pointer_cast<T>(find_object(handle, typeid(T)));
}

template <class T>
void destroy(int64_t handle) {
  remove_object(handle, typeid(T));
}

}  // namespace torchdali::bindings
