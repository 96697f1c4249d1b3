// The operations that work out numbers. Python calls the same C library, so the bits are its own.
#include <cmath>
#include <cstring>

#include "program/lowering.h"

namespace torchdali::op {
namespace {

using program::Lowering;

double modulo(double number, double divisor) {
  const double rest = std::fmod(number, divisor);
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

// Python rounds the exact product, so one that only came out as a half is no tie.
double round_to_15_places(double number) {
  const double scaled = number * 1e15, error = std::fma(number, 1e15, -scaled);
  const bool is_false_tie = scaled - std::floor(scaled) == 0.5 && error != 0;
  return (is_false_tie ? scaled + std::copysign(0.5, error) : std::nearbyint(scaled)) / 1e15;
}

double of_two(Calculation calculation, double first, double second) {
  switch (calculation) {
    case Calculation::kAdd:
      return first + second;
    case Calculation::kSubtract:
      return first - second;
    case Calculation::kMultiply:
      return first * second;
    case Calculation::kDivide:
      return first / second;
    case Calculation::kModulo:
      return modulo(first, second);
    case Calculation::kLeast:
      return lesser(first, second);
    case Calculation::kMost:
      return greater(first, second);
    case Calculation::kIsLess:
      return first < second;
    default:
      return first == second;
  }
}

double of_one(Calculation calculation, double number) {
  switch (calculation) {
    case Calculation::kNegate:
      return -number;
    case Calculation::kFloor:
      return std::floor(number);
    case Calculation::kCeiling:
      return std::ceil(number);
    case Calculation::kTruncate:
      return std::trunc(number);
    case Calculation::kRound:
      return std::nearbyint(number);
    case Calculation::kRoundTo15Places:
      return round_to_15_places(number);
    case Calculation::kToFloat32:
      return float(number);
    case Calculation::kRoot:
      return std::sqrt(number);
    case Calculation::kExp:
      return std::exp(number);
    case Calculation::kLog:
      return std::log(number);
    case Calculation::kSin:
      return std::sin(number);
    case Calculation::kCos:
      return std::cos(number);
    case Calculation::kTan:
      return std::tan(number);
    default:
      return std::atan(number);
  }
}

}  // namespace

void lower(const Constant& node, Lowering& lowering) { lowering.push_number(node.value); }

void lower(const ImageSize& node, Lowering& lowering) {
  lowering.push_number(lowering.top().size(node.axis));
}

void lower(const StoreNumber& node, Lowering& lowering) {
  lowering.variable(node.variable) = lowering.pop_number();
}

void lower(const LoadNumber& node, Lowering& lowering) {
  lowering.push_number(lowering.variable(node.variable));
}

void lower(const Compute& node, Lowering& lowering) {
  const double top = lowering.pop_number();
  lowering.push_number(node.calculation < Calculation::kNegate
                           ? of_two(node.calculation, lowering.pop_number(), top)
                           : of_one(node.calculation, top));
}

void lower(const PickNumber&, Lowering& lowering) {
  const double index = lowering.pop_number();
  double value;
  if (!(index >= 0 && index < lowering.data().size() / sizeof value)) {
    throw std::invalid_argument("pick_number has no such value");
  }
  std::memcpy(&value, &lowering.data()[size_t(index) * sizeof value], sizeof value);
  lowering.push_number(value);
}

}  // namespace torchdali::op
