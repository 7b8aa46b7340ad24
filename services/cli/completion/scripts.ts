// The scripts know no command. Each passes the words up to the cursor to `quorate __complete`, which prints `files`,
// `folders` or `none`, and then a line for each candidate, with a tab before any description. Users keep these scripts
// across upgrades, so that format cannot change. No script evaluates a word or a candidate.

const BASH = `# Completion of quorate for bash 4 and later. Load it with: source <(quorate completion bash)

_quorate() {
  local rest=\${COMP_LINE:0:COMP_POINT} piece paths line words=()
  # bash also splits words at = and :, so pieces with no space between them are joined again.
  for piece in "\${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    if [[ \${#words[@]} == 0 || $rest == [[:space:]]* ]]; then words+=(''); fi
    rest=\${rest#"\${rest%%[![:space:]]*}"}
    words[\${#words[@]}-1]+=\${rest:0:\${#piece}}
    rest=\${rest:\${#piece}}
  done
  words=("\${words[@]//[\\"\\'\\\\]/}")
  # bash replaces only the part of the last word that is in $2.
  local kept=$((\${#words[\${#words[@]}-1]} - \${#2}))
  COMPREPLY=()
  {
    read -r paths
    while IFS=$'\\t' read -r line _; do COMPREPLY+=("\${line:kept}"); done
  } < <(quorate __complete -- "\${words[@]:1}" 2>/dev/null)
  case $paths in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
  esac
}

complete -F _quorate quorate`;

const ZSH = `#compdef quorate
# Completion of quorate for zsh. Load it after compinit with: source <(quorate completion zsh)

_quorate() {
  local -a lines candidates
  local result=1
  lines=("\${(@f)$(quorate __complete -- "\${(@Q)words[2,CURRENT-1]}" "\${(Q)PREFIX}" 2>/dev/null)}")
  # _describe takes a colon, and not a tab, before a description.
  candidates=("\${(@)\${(@)lines[2,-1]//:/\\\\:}/$'\\t'/:}")
  _describe quorate candidates && result=0
  compset -P 1 '--*='
  case $lines[1] in
    files) _files && result=0 ;;
    folders) _files -/ && result=0 ;;
  esac
  return result
}

# As a file in fpath, this script is itself the body of the function.
if [[ $funcstack[1] == _quorate ]]; then _quorate "$@"; else compdef _quorate quorate; fi`;

const FISH = `# Completion of quorate for fish. Load it with: quorate completion fish | source

function __quorate_complete
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l token (commandline --current-token --cut-at-cursor)
    set -l word (string unescape -- "$token")
    set -l lines (quorate __complete -- $words[2..] "$word" 2>/dev/null)
    string join \\n -- $lines[2..]
    # For a command with no name, fish completes paths.
    switch "$lines[1]"
        case files
            complete --do-complete "'' $token"
        case folders
            complete --do-complete "'' $token" | string match -- '*/'
    end
end

complete --command quorate --erase
complete --command quorate --no-files --arguments '(__quorate_complete)'`;

export const SCRIPTS = { bash: BASH, zsh: ZSH, fish: FISH };
