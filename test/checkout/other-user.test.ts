import { describeAsOtherUser } from "../support/other-user.ts";
import { PROVIDER } from "./rig.ts";
import { absence } from "./rules/absence.ts";

// The rule in which permissions matter most. The full suite runs all of them.
describeAsOtherUser(() => absence(PROVIDER));
