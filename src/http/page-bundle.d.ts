// scripts/build-page.js makes the module from page/.

/** The page's program with its libraries, safe to stand between `<script>` tags. */
export const SCRIPT: string;
export const STYLE: string;
/** An SVG. */
export const ICON: string;
