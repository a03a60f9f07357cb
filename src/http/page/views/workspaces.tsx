import { Box, Search } from "lucide-preact";
import type { JSX } from "preact";
import type * as Api from "../../api-types.ts";
import { type Address, link, queryOf } from "../address.ts";
import { size } from "../format.ts";
import { useLoaded } from "../loading.ts";
import { Filter } from "../parts/filter.tsx";
import { Heading } from "../parts/heading.tsx";
import { Pages } from "../parts/more.tsx";
import { Await, Empty } from "../parts/states.tsx";
import { Text, Time } from "../parts/text.tsx";

export function WorkspacesView({ params: { text } }: Pick<Address, "params">): JSX.Element {
  return (
    <>
      <Heading title="Workspaces" about="With what each takes up in the store, history included, and its last use.">
        <Filter name="text" value={text} label="Filter by prefix" Icon={Search} />
      </Heading>
      <Await loaded={useLoaded<Api.Workspaces>("workspaces", { text })} what="the workspaces">
        {(page) => {
          if (page.workspaces.length > 0) return <List page={page} text={text} />;
          return text ? (
            <Empty title="No workspace matches">
              <a href={link("")}>Clear the filter</a> to see them all.
            </Empty>
          ) : (
            <Empty title="No workspaces here">
              Check the place that you gave to <code>s3cfs ui</code>, or start an agent and load this page again.
            </Empty>
          );
        }}
      </Await>
    </>
  );
}

function List({ page, text }: { page: Api.Workspaces; text: string | undefined }): JSX.Element {
  return (
    <section class="card" aria-label="Workspaces">
      <Pages call="workspaces" params={{ text }} page={page} what="workspaces">
        {({ workspaces }) => (
          <ul class="rows">
            {workspaces.map(({ prefix, forkOf, storedBytes, lastWrite, lastRead }) => (
              <li key={prefix}>
                <a class="row" href={queryOf({ workspace: prefix }, location.search)} data-stop>
                  <Box class="quiet" />
                  <span class="grow clipped">
                    <strong>
                      <Text>{prefix}</Text>
                    </strong>
                    {forkOf !== undefined && (
                      <span class="quiet">
                        {" · fork of "}
                        <Text>{forkOf || "."}</Text>
                      </span>
                    )}
                  </span>
                  <span class="details">
                    <span>{size(storedBytes)}</span>
                    <Time time={lastRead ?? lastWrite} />
                  </span>
                </a>
              </li>
            ))}
          </ul>
        )}
      </Pages>
    </section>
  );
}
