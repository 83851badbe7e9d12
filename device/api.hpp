// The untyped core of the device API. The public functions are one-line wrappers over it.
#pragma once

#include "api/collectives.hpp"
#include "api/context.hpp"
#include "api/count.hpp"
#include "api/rma.hpp"
#include "api/wait.hpp"
