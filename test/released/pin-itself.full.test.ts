import { released } from "../support/released.ts";
import { pinCli } from "./pin/cli.ts";
import { pinLibrary } from "./pin/library.ts";

// The pin asks for nothing that was not released.
const build = await released();
pinLibrary(build);
pinCli(build);
