import type { BashOptions } from "just-bash";
import * as v from "valibot";
import { aFunction, anObject, anything, aString, flag, optionsOf, rule, type Schema } from "../options.ts";

// just-bash ignores the options that it does not know. The types keep these lists equal to those of its pinned version.

type Entries<Name extends keyof BashOptions> = Record<keyof Extract<BashOptions[Name], object>, Schema>;

/** just-bash checks the range. */
const limit = v.number("a number");
const list = v.array(anything, "a list");
const noFiles = rule("left out: bashOptions takes neither fs nor files, so write them to the workspace", (x) => !x);

function flagOr(options: Schema): Schema {
  return v.lazy((given) => (typeof given === "object" ? options : flag));
}

const EXECUTION_LIMITS: Entries<"executionLimits"> = {
  maxSourceBytes: limit,
  maxExecDepth: limit,
  maxCallDepth: limit,
  maxCommandCount: limit,
  maxLoopIterations: limit,
  maxAwkIterations: limit,
  maxSedIterations: limit,
  maxJqIterations: limit,
  maxQueryTokens: limit,
  maxQueryDepth: limit,
  maxQueryElements: limit,
  maxAwkParserTokens: limit,
  maxAwkParserDepth: limit,
  maxAwkParserOperations: limit,
  maxCsvRows: limit,
  maxCsvCells: limit,
  maxWorkUnits: limit,
  maxTraversalEntries: limit,
  maxTraversalDepth: limit,
  maxTraversalWork: limit,
  maxLiveBytes: limit,
  maxInputBytes: limit,
  maxFileSystemBytes: limit,
  maxDatabaseBytes: limit,
  maxDatabaseResultBytes: limit,
  maxArchiveBytes: limit,
  maxArchiveCompressedBytes: limit,
  maxArchiveEntryBytes: limit,
  maxArchiveEntries: limit,
  maxWorkerMessageBytes: limit,
  maxExecutionTimeMs: limit,
  maxExtensionCleanupTimeMs: limit,
  maxSqliteTimeoutMs: limit,
  maxPythonTimeoutMs: limit,
  maxJsTimeoutMs: limit,
  maxJsBridgeRequests: limit,
  maxGlobOperations: limit,
  maxStringLength: limit,
  maxArrayElements: limit,
  maxHeredocSize: limit,
  maxSubstitutionDepth: limit,
  maxBraceExpansionResults: limit,
  maxOutputSize: limit,
  maxFileDescriptors: limit,
  maxSourceDepth: limit,
};

const NETWORK: Omit<Entries<"network">, `_${string}`> = {
  allowedUrlPrefixes: list,
  allowedMethods: list,
  dangerouslyAllowFullInternetAccess: flag,
  maxRedirects: limit,
  timeoutMs: limit,
  maxResponseSize: limit,
  denyPrivateRanges: flag,
};

const JAVASCRIPT: Entries<"javascript"> = { bootstrap: aString, invokeTool: aFunction };

const DEFENSE_IN_DEPTH: Entries<"defenseInDepth"> = {
  enabled: anything,
  processLifetimeIntrinsicHardening: flag,
  auditMode: flag,
  onViolation: aFunction,
  excludeViolationTypes: list,
};

const PROCESS_INFO: Entries<"processInfo"> = { pid: limit, ppid: limit, uid: limit, gid: limit };

/** `shared` are those that the shell has as options of its own too. */
export function bashOptionsOf(shared: Record<"cwd" | "env", Schema>): Schema {
  const entries: Record<Exclude<keyof BashOptions, "fs" | "files">, Schema> = {
    ...shared,
    executionLimits: optionsOf(EXECUTION_LIMITS),
    executionLimitProfile: aString,
    maxCallDepth: limit,
    maxCommandCount: limit,
    maxLoopIterations: limit,
    fetch: aFunction,
    network: optionsOf(NETWORK),
    python: flag,
    javascript: flagOr(optionsOf(JAVASCRIPT)),
    commands: list,
    sleep: aFunction,
    customCommands: list,
    logger: anything,
    trace: aFunction,
    defenseInDepth: flagOr(optionsOf(DEFENSE_IN_DEPTH)),
    coverage: anything,
    processInfo: optionsOf(PROCESS_INFO),
  };
  const withoutFiles = v.partial(v.looseObject({ fs: noFiles, files: noFiles })) as v.GenericSchema<object>;
  return v.pipe(anObject, withoutFiles, optionsOf(entries) as v.GenericSchema<object>);
}
