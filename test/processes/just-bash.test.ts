import { describe } from "vitest";
import { handleSuite } from "./handle.ts";

describe("just-bash", () => handleSuite("just-bash"));
