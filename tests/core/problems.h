// Valid problems, for tests to spoil.
#pragma once

#include "gemmsmith/gemmsmith.hpp"
#include "support/catch.h"

#define CHECK_REJECTED(expression, ...) \
  CHECK_ERROR(expression, ::gemmsmith::Status::invalid_argument, __VA_ARGS__)

namespace gemmsmith::test {

inline Problem dense() { return {.m = up_to(64), .n = 200, .k = 300}; }

inline Problem scaled(Scaling scaling) {
  Problem problem = dense();
  problem.a = e4m3;
  problem.scaling = scaling;
  return problem;
}

inline Problem batch_of_four(Form form, Problem problem = dense()) {
  problem.form = form;
  problem.batch = 4;
  return problem;
}

/// A copy of `object` with one field changed.
template <class Object, class Field>
Object with(Object object, Field Object::*field, const std::type_identity_t<Field>& value) {
  object.*field = value;
  return object;
}

}  // namespace gemmsmith::test
