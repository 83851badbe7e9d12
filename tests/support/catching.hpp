// Catches the library's errors on this thread until the end of the scope.
#pragma once

#include "harness.hpp"

#include <rocshmem/rocshmemx.h>

class Catching {
public:
  // With a `patience`, every so manyth question interrupts the wait.
  explicit Catching(int patience = 0) : patience_(patience) {
    catcher_.data = this;
    if (patience != 0)
      catcher_.interrupted = [](void *data) -> int {
        Catching *self = static_cast<Catching *>(data);
        return ++self->asked_ % self->patience_ == 0;
      };
    previous_ = rocshmemx_catch(&catcher_);
  }
  Catching(const Catching &) = delete;
  ~Catching() { rocshmemx_catch(previous_); }

  int pe() const { return catcher_.pe; }

  // The kind of the last error since the previous question.
  int take() const {
    const int kind = catcher_.kind;
    catcher_.kind = 0;
    return kind;
  }

  void expect(int kind, const char *text) const {
    const int found = take();
    if (found != kind || !std::strstr(catcher_.message, text))
      fail(__FILE__, __LINE__, "expected kind %d with \"%s\", but got kind %d: %s", kind, text,
           found, catcher_.message);
  }

private:
  mutable rocshmemx_catcher_t catcher_{};
  rocshmemx_catcher_t *previous_;
  int patience_, asked_ = 0;
};
