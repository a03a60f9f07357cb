import * as v from "valibot";
import { anything, aString, optionsOf, type Schema } from "../../../options.ts";

export const SECRETS: Schema = v.record(
  v.string(),
  optionsOf({ value: anything, hosts: v.array(aString, "an array"), header: aString }),
  "an object",
);
