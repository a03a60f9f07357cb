import { describeAsOtherUser } from "../support/other-user.ts";
import { PROVIDER } from "./rig.ts";
import { checkoutSuites } from "./suites.ts";

describeAsOtherUser(() => checkoutSuites(PROVIDER));
