import { PROVIDER } from "./rig.ts";
import { BASICS, checkoutSuites } from "./suites.ts";

checkoutSuites(PROVIDER, (name) => BASICS.includes(name));
