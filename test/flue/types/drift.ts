import type { SandboxDriver, SandboxFactory } from "@flue/runtime";
import type { SandboxApi as Driver0 } from "flue-0.11";
import type { SandboxApi as Driver1 } from "flue-1.0";
import type { AcceleratedFsSandbox, AcceleratedFlueSandboxApi as Ours } from "../../../flue/index.ts";

// Methods are bivariant, so plain assignment would miss an option or argument type that Flue has added.
type Argument<Method, Index extends number> = Method extends (...args: infer All) => unknown ? All[Index] : never;
type OptionNames<Method> =
  NonNullable<Argument<Method, 1>> extends string | Uint8Array ? never : keyof NonNullable<Argument<Method, 1>>;
type Serves<Mine, Theirs> = Theirs extends (...args: infer All) => infer Result
  ? Mine extends (...args: All) => Result
    ? true
    : false
  : false;

/** The methods of `Theirs` that we lack, cannot serve, or would ignore an option of. */
type Drift<Theirs> = {
  [Name in keyof Theirs]-?: Name extends keyof Ours
    ? [Serves<Ours[Name], Theirs[Name]>, OptionNames<Theirs[Name]>] extends [true, OptionNames<Ours[Name]>]
      ? never
      : Name
    : Name;
}[keyof Theirs];

type None<Names extends never> = Names;
type With<Change> = Omit<SandboxDriver, keyof Change> & Change;

export type Flue2 = None<Drift<SandboxDriver>>;
export type Flue1 = None<Drift<Driver1>>;
export type Flue0 = None<Drift<Driver0>>;
export type NoExtraMethod = None<Exclude<keyof Ours, keyof SandboxDriver | "describe" | "commandPath">>;
export const factory: SandboxFactory = {} as AcceleratedFsSandbox;

// @ts-expect-error: a new method is noticed
export type NewMethod = None<Drift<With<{ watch?(path: string): void }>>>;
// @ts-expect-error: so is a new option
export type NewOption = None<Drift<With<{ rm(path: string, how?: { force?: true; tries?: 1 }): Promise<void> }>>>;
// @ts-expect-error: a wider argument
export type NewArgument = None<Drift<With<{ readFile(path: string | URL): Promise<string> }>>>;
// @ts-expect-error: and another result
export type NewResult = None<Drift<With<{ readdir(path: string): Promise<{ name: string }[]> }>>>;
