import type { State } from "../workarounds/internals.ts";

/** The options of `set -o`, or those of `shopt`. just-bash keeps only some, and lists the others as off. */
export interface OptionSet {
  /** In the order of bash's listing. */
  names: string[];
  atFirstOn: string[];
  /** Changing one of these would change how a script runs, and nothing here heeds them. */
  fixed: string[];
  valuesIn(state: State): Record<string, boolean>;
}

const words = (text: string): string[] => text.split(/\s+/);

export const SET_OPTIONS: OptionSet = {
  names: words(`allexport braceexpand emacs errexit errtrace functrace hashall histexpand history ignoreeof
    interactive-comments keyword monitor noclobber noexec noglob nolog notify nounset onecmd physical pipefail posix
    privileged verbose vi xtrace`),
  atFirstOn: words("braceexpand hashall interactive-comments"),
  fixed: words("braceexpand keyword onecmd posix"),
  valuesIn: (state) => state.options,
};

export const SHOPT_OPTIONS: OptionSet = {
  names: words(`autocd assoc_expand_once cdable_vars cdspell checkhash checkjobs checkwinsize cmdhist compat31 compat32
    compat40 compat41 compat42 compat43 compat44 complete_fullquote direxpand dirspell dotglob execfail expand_aliases
    extdebug extglob extquote failglob force_fignore globasciiranges globskipdots globstar gnu_errfmt histappend
    histreedit histverify hostcomplete huponexit inherit_errexit interactive_comments lastpipe lithist localvar_inherit
    localvar_unset login_shell mailwarn no_empty_cmd_completion nocaseglob nocasematch noexpand_translation nullglob
    patsub_replacement progcomp progcomp_alias promptvars restricted_shell shift_verbose sourcepath varredir_close
    xpg_echo`),
  atFirstOn: words(`checkwinsize cmdhist complete_fullquote extquote force_fignore globasciiranges globskipdots
    hostcomplete interactive_comments patsub_replacement progcomp promptvars sourcepath`),
  fixed: words(`assoc_expand_once cdable_vars compat31 compat32 compat40 compat41 compat42 compat43 compat44 execfail
    extdebug extquote globskipdots localvar_inherit localvar_unset login_shell restricted_shell sourcepath varredir_close`),
  valuesIn: (state) => state.shoptOptions,
};

/** The options of `set -o` by their letters, in the order of `$-`. */
export const LETTERS: ReadonlyMap<string, string> = new Map(
  words(`a=allexport b=notify e=errexit f=noglob h=hashall k=keyword m=monitor n=noexec p=privileged t=onecmd u=nounset
    v=verbose x=xtrace B=braceexpand C=noclobber E=errtrace H=histexpand P=physical T=functrace`).map(
    (entry) => entry.split("=") as [string, string],
  ),
);

/** Gives every option the value that it has when bash starts. */
export function initializeOptions(state: State): void {
  for (const { names, atFirstOn, valuesIn } of [SET_OPTIONS, SHOPT_OPTIONS])
    for (const name of names) valuesIn(state)[name] = atFirstOn.includes(name);
}

export function namesOn({ names, valuesIn }: OptionSet, state: State): string[] {
  return names.filter((name) => valuesIn(state)[name]);
}

export function lettersOn({ options }: State): string {
  return [...LETTERS].flatMap(([letter, name]) => (options[name] ? letter : [])).join("");
}
