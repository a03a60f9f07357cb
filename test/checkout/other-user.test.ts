import { describeAsOtherUser } from "../support/other-user.ts";
import { PROVIDER } from "./rig.ts";
import { absence } from "./rules/absence.ts";

// The rule in which permissions matter most. other-user.full.test.ts has all of them.
describeAsOtherUser(() => absence(PROVIDER));
