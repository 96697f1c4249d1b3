// Functions of a library that is found at run time. It stays loaded.
#pragma once

#include <dlfcn.h>

namespace torchdali {

// Looks in the library and in those that it needs. Returns whether the function is there.
template <class Function>
bool find_function(const char* library, const char* name, Function*& function) {
  void* const handle = *library ? dlopen(library, RTLD_LAZY | RTLD_LOCAL) : nullptr;
  function = reinterpret_cast<Function*>(handle ? dlsym(handle, name) : nullptr);
  return function;
}

}  // namespace torchdali
