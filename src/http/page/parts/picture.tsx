import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { shortPath, size as sizeOf } from "../format.ts";

/** A larger one is not loaded. */
const IMAGE_BYTES = 16 * 1024 * 1024;

interface Props {
  url: string;
  path: string;
  size: number;
  caption?: string;
  tone?: string;
}

export function Picture({ url, path, size, caption, tone = "" }: Props): JSX.Element {
  const [loaded, setLoaded] = useState<{ url: string; pixels?: string }>();
  const { pixels } = (loaded?.url === url && loaded) || {};
  const fault =
    size > IMAGE_BYTES
      ? "Too large to show here."
      : loaded?.url === url && !pixels && "This is no image that the browser can show.";
  return (
    <figure class={`picture ${tone}`}>
      {fault ? (
        <p class="quiet">{fault}</p>
      ) : (
        <img
          src={url}
          alt={shortPath(path)}
          loading="lazy"
          onLoad={({ currentTarget: image }) =>
            setLoaded({ url, pixels: `${image.naturalWidth} × ${image.naturalHeight}` })
          }
          onError={() => setLoaded({ url })}
        />
      )}
      <figcaption>
        {caption && <strong>{caption} </strong>}
        {pixels && `${pixels} · `}
        <a href={url} download title="Download">
          {sizeOf(size)}
        </a>
      </figcaption>
    </figure>
  );
}
