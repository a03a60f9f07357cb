/** How much of a tool's output a model is shown. These are the limits of Flue's bash tool. */
export const SHOWN = { maxBytes: 51_200, maxLines: 2000 } as const;
