import { packed } from "../support/packed.ts";
import { pinCli } from "./pin/cli.ts";

pinCli(await packed());
