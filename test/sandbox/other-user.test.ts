import { describeAsOtherUser } from "../support/other-user.ts";
import { providerSuites } from "./providers.ts";

describeAsOtherUser(providerSuites);
