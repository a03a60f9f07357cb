// The functions of `bc -l`. Most sum a series on integers that stand for multiples of 1 / `one`.
import { absolute, atScale, type Decimal, integerPart, integerRoot, ONE, operate, whole, ZERO } from "./decimal.ts";

const GUARD_DIGITS = 30;
/** The sums cannot pause, and this many digits take about a second. */
const MOST_PLACES = 6000;

type Fixed = (x: bigint, one: bigint) => bigint;

function sum(first: bigint, next: (term: bigint, index: bigint) => bigint): bigint {
  let total = 0n;
  for (let [term, index] = [first, 1n]; term !== 0n; term = next(term, index++)) total += term;
  return total;
}

const exponential: Fixed = (x, one) =>
  x < 0n ? (one * one) / exponential(-x, one) : sum(one, (term, index) => (term * x) / one / index);

/** x + s x³/3 + s² x⁵/5 + ..., where s is the sign. */
function oddPowers(x: bigint, one: bigint, sign: bigint): bigint {
  const square = (sign * x * x) / one;
  return sum(x, (term, index) => (((term * square) / one) * (2n * index - 1n)) / (2n * index + 1n));
}

const logarithm: Fixed = (x, one) =>
  absolute(x - one) > one / 100n
    ? 2n * logarithm(integerRoot(x * one), one)
    : 2n * oddPowers(((x - one) * one) / (x + one), one, 1n);

const arctangent: Fixed = (x, one) =>
  absolute(x) > one / 100n
    ? 2n * arctangent((x * one) / (one + integerRoot(one * one + x * x)), one)
    : oddPowers(x, one, -1n);

function bessel(order: number, x: bigint, one: bigint): bigint {
  const n = BigInt(Math.abs(order));
  let first = order < 0 && n % 2n ? -one : one;
  for (let factor = 1n; factor <= n && first !== 0n; factor++) first = (first * x) / one / (2n * factor);
  return sum(first, (term, index) => -(term * x * x) / (4n * one * one * index * (index + n)));
}

/** `growth` is how many digits the terms may have before the point. */
function computed(work: Fixed, x: Decimal, scale: number, growth = 0): Decimal {
  const places = Math.max(scale, x.scale) + GUARD_DIGITS + String(x.digits).length + Math.ceil(growth);
  if (places > MOST_PLACES) throw new RangeError(`precision limit exceeded (${MOST_PLACES} digits)`);
  return atScale({ digits: work(atScale(x, places).digits, 10n ** BigInt(places)), scale: places }, scale);
}

/** The sine and the cosine keep as few spare digits as GNU's, since those show in the last one. */
function sine(angle: Decimal, scale: number): Decimal {
  if (angle.digits < 0n) return operate("-", ZERO, sine(operate("-", ZERO, angle, 0), scale), 0);
  const eighth = computed(arctangent, ONE, Math.floor(1.1 * scale) + 2);
  const halfTurns = (operate("/", angle, eighth, 0).digits + 2n) / 4n;
  const x = operate("-", angle, operate("*", whole(4n * halfTurns), eighth, 0), 0);
  const places = scale + 2;
  const factor = operate("*", operate("-", ZERO, x, 0), x, places);
  let total = ZERO;
  for (let [term, power] = [x, 3]; term.digits !== 0n; power += 2) {
    total = operate("+", total, term, 0);
    term = operate("*", term, operate("/", factor, whole(power * (power - 1)), places), places);
  }
  return atScale(halfTurns % 2n ? operate("-", ZERO, total, 0) : total, scale);
}

function cosine(angle: Decimal, scale: number): Decimal {
  const places = Math.floor(1.2 * scale);
  const quarter = operate("*", computed(arctangent, ONE, places), whole(2), 0);
  return atScale(sine(operate("+", angle, quarter, 0), places), scale);
}

const growthOf = (x: Decimal): number => Math.abs(integerPart(x)) / 2;

export const MATH: ReadonlyMap<string, (scale: number, ...args: Decimal[]) => Decimal> = new Map([
  ["s", (scale, x = ZERO) => sine(x, scale)],
  ["c", (scale, x = ZERO) => cosine(x, scale)],
  ["a", (scale, x = ZERO) => computed(arctangent, x, scale)],
  ["e", (scale, x = ZERO) => computed(exponential, x, scale, growthOf(x))],
  // GNU's answer for a number that has no logarithm.
  [
    "l",
    (scale, x = ZERO) =>
      x.digits > 0n ? computed(logarithm, x, scale) : atScale({ digits: 1n - 10n ** BigInt(scale), scale: 0 }, scale),
  ],
  ["j", (scale, n = ZERO, x = ZERO) => computed((at, one) => bessel(integerPart(n), at, one), x, scale, growthOf(x))],
] satisfies [string, (scale: number, ...args: Decimal[]) => Decimal][]);
