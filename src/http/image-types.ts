// The page imports this too.

const TYPES = new Map([
  ...["png", "apng", "gif", "webp", "avif", "bmp", "jpeg"].map((name) => [name, `image/${name}`] as const),
  ["jpg", "image/jpeg"],
  ["ico", "image/x-icon"],
  ["svg", "image/svg+xml"],
]);

/** By its name. Undefined for what browsers do not show as an image. */
export function imageTypeOf(path: string): string | undefined {
  return TYPES.get(path.slice(path.lastIndexOf(".") + 1).toLowerCase());
}
