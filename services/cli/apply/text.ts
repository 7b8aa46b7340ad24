/** As YAML says: by the byte order mark, or else by the zero byte that an ASCII character has in UTF-16. */
function encodingOf([first, second]: Uint8Array): string {
  if (first === 0xfe || first === 0) return 'utf-16be';
  return first === 0xff || second === 0 ? 'utf-16le' : 'utf-8';
}

const STRING_OR_COMMENT =
  /"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?|(?<![^\s,{}[\]"])(#.*|\/\/.*|\/\*[\s\S]*?(?:\*\/|$))/g;

/** JSON's comments are JavaScript's. Blanks take their place, so that all else stays where it is. */
function withoutJsonComments(text: string): string {
  const blanked = text.replace(
    STRING_OR_COMMENT,
    (all, comment?: string) => comment?.replace(/[^\n]/g, ' ') ?? all,
  );
  return /^[{[]/.test(blanked.trimStart()) ? blanked : text;
}

/** A file's bytes as text that YAML reads, and for a column of that text the one that an editor shows. */
export function textOf(bytes: Uint8Array): { text: string; columnOf(line: number, column: number): number } {
  const text = withoutJsonComments(
    new TextDecoder(encodingOf(bytes))
      .decode(bytes)
      .replace(/\r\r?\n|\r/g, '\n')
      // `cat` leaves a byte order mark between two files, and web pages have other spaces than the plain one.
      .replace(/^\ufeff+/gm, '')
      .replace(/\p{Zs}/gu, ' '),
  );
  // Beside lines that are indented with spaces, a tab could stand for any number of them, and YAML refuses it.
  if (/^ +[^\s#]/m.test(text)) return { text, columnOf: (_, column) => column };
  const tabs = text.split('\n').map((line) => line.search(/[^\t]|$/));
  return {
    text: text.replace(/^\t+/gm, (indent) => '  '.repeat(indent.length)),
    columnOf: (line, column) => Math.max(1, column - (tabs[line - 1] ?? 0)),
  };
}
