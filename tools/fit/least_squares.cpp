#include "fit/least_squares.h"

#include <numeric>
#include <utility>

#include "util/parallel.h"

namespace gemmsmith::fit {
namespace {

using Vector = std::vector<double>;
using Matrix = std::vector<Vector>;

double dot(const Vector& x, const Vector& y) {
  return std::transform_reduce(x.begin(), x.end(), y.begin(), 0.0);
}

// Of each term, for each argument.
Matrix slopes(const Terms& terms, const Vector& at, const Vector& values) {
  constexpr double kNudge = 1e-3;
  Matrix all(at.size());
  run_in_parallel(at.size(), [&](std::size_t i) {
    Vector nudged = at;
    nudged[i] += kNudge;
    all[i] = terms(nudged);
    for (std::size_t j = 0; j < values.size(); ++j) all[i][j] = (all[i][j] - values[j]) / kNudge;
  });
  return all;
}

// Each row ends with its right side. The rest is positive definite, so it needs no pivots.
Matrix normal_equations(const Matrix& slopes, const Vector& values) {
  Matrix rows(slopes.size());
  run_in_parallel(rows.size(), [&](std::size_t i) {
    for (const Vector& other : slopes) rows[i].push_back(dot(slopes[i], other));
    rows[i].push_back(-dot(slopes[i], values));
  });
  return rows;
}

Vector stepped(Vector at, Matrix rows, double damping) {
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i][i] += damping;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (std::size_t other = 0; other < rows.size(); ++other) {
      const double share = other == i ? 0 : rows[other][i] / rows[i][i];
      for (std::size_t j = i; j <= rows.size(); ++j) rows[other][j] -= share * rows[i][j];
    }
  }
  for (std::size_t i = 0; i < rows.size(); ++i) at[i] += rows[i].back() / rows[i][i];
  return at;
}

}  // namespace

Vector least_squares(const Terms& terms, std::size_t arguments, int steps) {
  constexpr double kMostDamping = 1e4;
  Vector at(arguments), values = terms(at);
  double damping = 1;
  for (int step = 0; step < steps && damping < kMostDamping; ++step) {
    const Matrix equations = normal_equations(slopes(terms, at, values), values);
    while (damping < kMostDamping) {
      Vector trial = stepped(at, equations, damping);
      Vector reached = terms(trial);
      const bool is_better = dot(reached, reached) < dot(values, values);
      damping *= is_better ? 0.25 : 3;
      if (!is_better) continue;
      at = std::move(trial);
      values = std::move(reached);
      break;
    }
  }
  return at;
}

}  // namespace gemmsmith::fit
