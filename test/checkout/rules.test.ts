import { PROVIDER } from "./rig.ts";
import { checkoutSuites } from "./suites.ts";

checkoutSuites(PROVIDER);
