/** The digits of a finite number without its sign, rounded as C rounds them. */
export interface Digits {
  fixed(places: number): string;
  /** As `%e` writes it. */
  exponential(places: number): string;
}

const MANTISSA_BITS = 64;

/** Halves go to the even neighbour. */
function rounded(numerator: bigint, denominator: bigint): bigint {
  const [whole, twiceRest] = [numerator / denominator, 2n * (numerator % denominator)];
  return whole + BigInt(twiceRest > denominator || (twiceRest === denominator && whole % 2n === 1n));
}

function withPoint(digits: string, places: number): string {
  return places > 0 ? `${digits.slice(0, -places)}.${digits.slice(-places)}` : digits;
}

/** A decimal that is not 0, as the `long double` of x86 holds it. bash's `printf` works with that, and may round otherwise than with a double. */
export function longDouble(text: string): Digits {
  const [, whole = "", fraction = "", exponent = "0"] = /(\d*)\.?(\d*)(?:e([+-]?\d+))?$/i.exec(text) ?? [];
  const scaled = ([numerator, denominator]: [bigint, bigint], base: bigint, power: number): [bigint, bigint] =>
    power < 0 ? [numerator, denominator * base ** BigInt(-power)] : [numerator * base ** BigInt(power), denominator];
  const given = scaled([BigInt(whole + fraction), 1n], 10n, Number(exponent) - fraction.length);
  let shift = MANTISSA_BITS - given[0].toString(2).length + given[1].toString(2).length;
  if (rounded(...scaled(given, 2n, shift)) >> BigInt(MANTISSA_BITS) > 0n) shift--;
  const held = scaled([rounded(...scaled(given, 2n, shift)), 1n], 2n, -shift);
  const digitsTo = (places: number): string => String(rounded(...scaled(held, 10n, places)));
  return {
    fixed: (places) => withPoint(digitsTo(places).padStart(places + 1, "0"), places),
    exponential(places) {
      let power = String(held[0]).length - String(held[1]).length - 1;
      while (digitsTo(places - power).length > places + 1) power++;
      const sign = power < 0 ? "-" : "+";
      return `${withPoint(digitsTo(places - power), places)}e${sign}${String(Math.abs(power)).padStart(2, "0")}`;
    },
  };
}
