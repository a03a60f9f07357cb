import { describeAsOtherUser } from "../support/other-user.ts";
import { machineSuites } from "./machine/suites.ts";
import { PROVIDER } from "./rig.ts";

describeAsOtherUser(() => machineSuites(PROVIDER));
