import { packed } from "../support/packed.ts";
import { pinLibrary } from "./pin/library.ts";

pinLibrary(await packed());
