import stripJsonComments from 'strip-json-comments';
import { type Document, isCollection, LineCounter, parseAllDocuments, visit, type YAMLError } from 'yaml';
import { parseJson, quote } from '../contracts/parse.ts';
import { decodeText } from '../runtime/files.ts';
import { FILE_LIMITS } from './cluster-file.ts';
import { readDocument, type Value } from './document.ts';
import { InvalidFile, invalidFile, type Place, type Problem, problem } from './problem.ts';

const HINTS: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: 'Indent with spaces.',
  TAG_RESOLVE_FAILED: 'Quorate knows no tags. Write the value itself.',
  BLOCK_AS_IMPLICIT_KEY:
    'Check the indentation here and on the next line, and quote a value that holds ": ".',
};

const JS_COMMENT = {
  // The comment may follow a JSON literal directly. After any other text it may be part of a URL or a path.
  pattern: /^(?!["'|>])(.*\s|-?\d+(\.\d+)?|true|false|null)?\/[/*]/s,
  message: 'holds a // or /* comment, which only a file named .json or .jsonc may have',
  hint: 'Rename the file, or begin the comment with "#". If it is part of the value, put the value in quotes.',
};

/** YAML would take each of these for part of a key or a value. In a comment they do no harm. */
const MISTAKES = [
  { pattern: /\ufffd/, message: 'holds bytes that are not UTF-8', hint: 'Save it as UTF-8.' },
  {
    pattern: /^([\w-]+=)?[\u2018\u2019\u201c-\u201e]/,
    message: 'is in typographic quotes',
    hint: 'Use straight ones, or none.',
  },
  JS_COMMENT,
];

/** Returns the text of a file. Every character keeps the line and the column at which an editor shows it. */
function toText(file: string, bytes: Uint8Array): string {
  const text = decodeText(bytes)
    .replace(/\r\r?\n|\r/g, '\n')
    // `cat` leaves a byte order mark between two files, and text from web pages has non-breaking spaces.
    .replace(/^\ufeff+/gm, '')
    .replace(/\p{Zs}/gu, ' ');
  return /\.jsonc?$/i.test(file) ? stripJsonComments(text) : text;
}

/** Throws if the text is JSON but for its comments. As YAML, their words would cause errors that hide the cause. */
function checkJsonComments(text: string, locate: (offset: number) => Place): void {
  const stripped = stripJsonComments(text);
  if (stripped === text || !parseJson(stripJsonComments(text, { trailingCommas: true }), Infinity).ok) return;
  const start = text.split('').findIndex((char, index) => char !== stripped[index]);
  const [comment = ''] = text.slice(start).split('\n', 1);
  const hint = 'Give it to -f as a file with such a name, or take the comments out.';
  throw invalidFile(locate(start), `${quote(comment)} ${JS_COMMENT.message}`, hint);
}

/** Checks the nesting and the scalars of a document. These mistakes often cause syntax errors, so they are reported first. */
function checkNodes(document: Document, text: string, locate: (offset: number) => Place): void {
  visit(document, {
    Collection(_, { range }, ancestors) {
      if (ancestors.filter(isCollection).length > FILE_LIMITS.depth)
        throw invalidFile(locate(range?.[0] ?? 0), `it is nested more than ${FILE_LIMITS.depth} deep`);
    },
    Scalar(_, { range }) {
      const [start = 0, end = 0] = range ?? [];
      const written = text.slice(start, end);
      const mistake = MISTAKES.find(({ pattern }) => pattern.test(written));
      if (mistake) throw invalidFile(locate(start), `${quote(written)} ${mistake.message}`, mistake.hint);
    },
  });
}

function explainError({ code, message, pos }: YAMLError, text: string, at: Place): Problem {
  const written = text.slice(pos[0], pos[1]);
  if (/^\/[/*]/.test(written)) return problem(at, `${quote(written)} ${JS_COMMENT.message}`, JS_COMMENT.hint);
  const hint =
    code === 'UNEXPECTED_TOKEN' && written === '{'
      ? 'Put a line of "---" between two JSON objects, or make a list of them with "jq --slurp".'
      : (HINTS[code] ??
        'Check the brackets and quotes here and just before, and the indentation, which must be spaces.');
  return problem(at, `not YAML or JSON: ${message}`, hint);
}

/** Parses a YAML or JSON file, and returns its documents other than the empty ones. */
export function parseFile(file: string, bytes: Uint8Array): Value[] {
  const invalid = (message: string, hint: string) => invalidFile({ file, line: 1, column: 1 }, message, hint);
  if (bytes.length > FILE_LIMITS.bytes)
    throw invalid(`it is over the limit of ${FILE_LIMITS.bytes} bytes`, 'Split it.');
  const text = toText(file, bytes);
  if (text.includes('\0'))
    throw invalid('it is not text in UTF-8, nor in UTF-16 with a byte order mark', 'Save it as UTF-8.');
  if (text.startsWith('```')) throw invalid('it begins with a Markdown fence', 'Delete the lines with ```.');

  const lineCounter = new LineCounter();
  const locate = (offset: number): Place => {
    const { line, col } = lineCounter.linePos(offset);
    return { file, line, column: col };
  };
  const documents = parseAllDocuments(text, {
    lineCounter,
    schema: 'core',
    merge: true,
    prettyErrors: false,
    resolveKnownTags: false,
    // `readDocument` finds duplicate keys, and its message names both lines.
    uniqueKeys: false,
  });
  checkJsonComments(text, locate);
  return documents.flatMap((document) => {
    checkNodes(document, text, locate);
    const [error] = [...document.errors, ...document.warnings];
    if (error) throw new InvalidFile(explainError(error, text, locate(error.pos[0])));
    const value = readDocument(document, locate);
    return value.data === null ? [] : value;
  });
}
