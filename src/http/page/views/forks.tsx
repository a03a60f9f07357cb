import { ChevronRight, GitFork } from "lucide-preact";
import type { JSX } from "preact";
import type * as Api from "../../api-types.ts";
import { link } from "../address.ts";
import { useLoaded } from "../loading.ts";
import { Heading } from "../parts/heading.tsx";
import { Some } from "../parts/more.tsx";
import { Await, Empty } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";

export function ForksView(): JSX.Element {
  return (
    <>
      <Heading
        title="Forks"
        about="Workspaces that have a snapshot in common with this one, and whose changes can be merged into it."
      />
      <Await loaded={useLoaded<Api.Forks>("forks")} what="the forks">
        {({ forks }) =>
          forks.length === 0 ? (
            <Empty title="No forks">
              A fork starts from <a href={link("snapshots")}>a snapshot</a>. Once there is one, review its work here.
            </Empty>
          ) : (
            <section class="card" aria-label="Forks">
              <Some items={forks} what="forks">
                {(fork) => (
                  <li key={fork}>
                    <a class="row entry" href={link("merge", { fork })} data-stop>
                      <GitFork class="quiet" />
                      <span class="grow clipped strong">
                        <Text>{fork}</Text>
                      </span>
                      <span class="details">
                        Review <ChevronRight />
                      </span>
                    </a>
                  </li>
                )}
              </Some>
            </section>
          )
        }
      </Await>
    </>
  );
}
