// The search. A question is found if it holds every word, in any letter case and width.

// A letter goes with what may be composed with it: accents, kana's voicing, and Hangul's vowels.
const LETTER = /.[\p{M}\uff9e\uff9f\u1160-\u11ff]*/gsu;

function remembered(compute) {
  const known = new Map();
  return key => known.get(key) ?? known.set(key, compute(key)).get(key);
}

// By way of the upper case, ß becomes ss and the two sigmas become one.
const foldedLetter = remembered(letter => letter.normalize("NFKC").toLowerCase().toUpperCase().toLowerCase());
const folded = remembered(text => text.replace(LETTER, foldedLetter));
const wordsOf = text => folded(text).split(/\s+/).filter(Boolean);

class Search {
  constructor(query) {
    const words = wordsOf(query);
    this.phrase = ` ${words.join(" ")} `;
    this.words = words.sort((a, b) => b.length - a.length);
    this.any = new RegExp(words.map(word => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join("|"), "gu");
  }

  // As ranges of the text itself, which may be longer or shorter than its folded form.
  matchesIn(text) {
    const matches = this.words.length ? [...folded(text).matchAll(this.any)] : [];
    if (!matches.length) return [];
    const sources = [...text.matchAll(LETTER)].flatMap(({ 0: letter, index }) =>
      Array(foldedLetter(letter).length).fill([index, index + letter.length]));
    return matches.map(({ 0: match, index }) => [sources[index][0], sources[index + match.length - 1][1]]);
  }

  // "id 7" names one question, and not also 17 or a passage with a 7.
  namedAmong(samples) {
    const named = samples.filter(sample => this.phrase.includes(` ${wordsOf(idOf(sample)).join(" ")} `));
    const exactly = named.filter(sample => this.phrase === ` ${wordsOf(idOf(sample)).join(" ")} `);
    return [exactly, named].find(some => some.length) ?? samples;
  }

  // Those with the most words in the question come first, then in the answers and kinds.
  among(samples) {
    const hits = texts => this.words.filter(word => texts.some(text => folded(text).includes(word))).length;
    return this.namedAmong(samples).map(sample => {
      const { question, answer, references, passages = [], choices = [] } = sample;
      const about = [verdict(sample), ...kinds(sample), idOf(sample)].join(" · ");
      const heading = [question, answer, ...references, ...labelsOf(sample), about];
      const all = [...heading, ...[...passages, ...choices].map(one => one.text)];
      return { sample, question: hits([question]), heading: hits(heading), all: hits(all) };
    }).filter(one => one.all === this.words.length)
      .sort((a, b) => b.question - a.question || b.heading - a.heading)
      .map(one => one.sample);
  }
}
