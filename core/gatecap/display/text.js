// Finding and replacing whole words, whatever their case, accents or number.

// In these scripts each character counts as a word.
const UNSPACED = String.raw`[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmr}\p{sc=Mymr}\p{sc=Tibt}ー]`;
export const TOKEN = new RegExp(String.raw`${UNSPACED}\p{M}*|(?:(?!${UNSPACED})[\p{L}\p{M}\p{N}])+`, "gu");
export const WITH_PUNCTUATION = new RegExp(String.raw`${UNSPACED}\p{M}*|(?:(?!${UNSPACED})\S)+`, "gu");
// English endings, singular and plural. Any that fits makes a match; the first is the best guess.
const ENDINGS = `person:people child:children human:humans man:men mouse:mice goose:geese tooth:teeth foot:feet
  cactus:cacti ife:ives lf:lves eaf:eaves oaf:oaves arf:arves ato:atoes ango:angoes cano:canoes ay:ays ey:eys
  oy:oys uy:uys y:ies ss:sses bus:buses x:xes ox:oxen ch:ches sh:shes :s s:ses`.split(/\s+/).map((x) => x.split(":"));

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const tidy = (text) => text.trim().replace(/\s+/g, " ");
export const fold = (text) => text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
export const tokens = (text) => fold(text).match(TOKEN) ?? [];

const ENGLISH = /^an? |\b(the|of|with|and)\b/i; // Elsewhere "a" and "an" are other words.
const ARTICLE = /(?<=^|\s)([aA])(n?) +$/;
const VOWEL_SOUND = /^(?!uni(?![dmn])|u[bfkrst][aeiou]|eu|ewe|one\b|once)([aeiou]|hour|hon[eo]|heir|[aefhilmnorsx]\b|8|1[18]\b)/;

function inflections(word, endings) {
  const fitting = endings.filter(([from]) => word.endsWith(from));
  return fitting.map(([from, to]) => word.slice(0, word.length - from.length) + to).filter((x) => x.length > 1);
}

export const plurals = (word) => (word.length > 1 ? inflections(word, ENDINGS) : []);
export const singulars = (word) => inflections(word, ENDINGS.map(([one, many]) => [many, one]));

/** A function that gives each place in a list of tokens where `phrase` starts. */
export function finder(phrase) {
  const wanted = tokens(phrase);
  const last = wanted.pop();
  const forms = new Set(last && [last, ...plurals(last), ...singulars(last)]);
  return (words) =>
    [...words.keys()].filter((at) => forms.has(words[at + wanted.length]) && wanted.every((x, i) => words[at + i] === x));
}

/** A function that cuts a text into pairs, [before, after]. `other` is for the phrase's other number, or null. */
export function replacer(phrase, replacement, other) {
  const [find, wanted] = [finder(phrase), tokens(phrase)];
  const isCapital = (text) => /^\s*\p{Lu}/u.test(text);
  return (text) => {
    const [found, words, pairs] = [[...text.matchAll(TOKEN)], tokens(text), []];
    let done = 0;
    for (const at of find(words)) {
      const [first, last] = [found[at], found[at + wanted.length - 1]];
      let after = fold(last[0]) === wanted.at(-1) ? replacement : other;
      if (after === null || first.index < done) continue;
      if (isCapital(first[0]) && !isCapital(phrase)) after = after.replace(/^./u, (x) => x.toUpperCase());
      const [start, end] = [done, last.index + last[0].length];
      // "a" or "an" must suit the word that now follows it.
      const article = ENGLISH.test(text) && text.slice(start, first.index).match(ARTICLE);
      const next = after || text.slice(end).trimStart();
      const isWrong = article && next && VOWEL_SOUND.test(fold(next)) !== Boolean(article[2]);
      const from = isWrong ? start + article.index : first.index;
      if (isWrong) after = `${article[1]}${article[2] ? "" : "n"} ${after}`.trimEnd();
      const between = text.slice(start, from);
      pairs.push([after ? between : between.trimEnd(), null], [text.slice(from, (done = end)), after]);
    }
    return [...pairs, [text.slice(done), null]];
  };
}
