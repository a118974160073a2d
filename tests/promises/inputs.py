"""The files that the recorded commands read."""

import itertools
import json
import random

ANIMALS, PLACES = ("otter", "heron", "stoat", "toad"), ("mill", "weir", "barn", "pond")
MOODS = ("glad", "cross", "calm")

# A student that is narrow enough for the toy teacher, and that learns the same on any machine.
STUDENT = """\
model: {num_hidden_layers: 1, hidden_size: 8, num_attention_heads: 2, max_position_embeddings: 64, dropout: 0}
training: {steps: 12, max_length: 32, precision: fp32}
optimizer: {lr: 1.0e-2}
teacher: {passes: 1}
"""


def write_inputs(folder):
    folder.mkdir()
    _write_plain_files(folder)
    _write_untidy_files(folder)
    (folder / "student.yaml").write_text(STUDENT, encoding="utf-8")


def _write(path, lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _write_plain_files(folder):
    rng = random.Random(0)

    def facts(count):
        for number in range(count):
            animal, place, mood = rng.choice(ANIMALS), rng.choice(PLACES), MOODS[number % 3]
            yield animal, place, mood, f"The {animal} is {mood} near the {place}."

    def write(name, lines):
        _write(folder / name, lines)

    def questions(count):
        for number, (animal, _, mood, text) in enumerate(facts(count)):
            answers = [{"text": animal, "answer_start": text.index(animal)}] if number % 2 else []
            asked = f"Who is {mood}?" if answers else "Who is at the barn?"
            question = {"id": f"q{number}", "question": asked, "answers": answers, "is_impossible": not answers}
            yield {"context": text, "qas": [question]}

    write("text.txt", ["\n".join(text for *_, text in facts(8)) + "\n" for _ in range(30)])
    for name, count in (("reviews.csv", 48), ("reviews-dev.csv", 12)):
        write(name, ["text,label", *(f"{text},{mood}" for *_, mood, text in facts(count))])
    # An evaluation is saved every 100,000 characters.
    write("long.csv", ["text,label", *(f"{' '.join([text] * 100)},{mood}" for *_, mood, text in facts(45))])
    write("topics.csv", ["text,label", *(f"{text},{animal}|{mood}" for animal, _, mood, text in facts(40))])
    scores = (f"{text},So {mood}.,{100 + 20 * MOODS.index(mood) + len(animal)}" for animal, _, mood, text in facts(40))
    write("pairs.csv", ["text,reply,score", *scores])
    tags = dict.fromkeys(ANIMALS, "B-ANIMAL") | dict.fromkeys(PLACES, "B-PLACE")
    write("animals.conll", ["".join(f"{w} {tags.get(w, 'O')}\n" for w in text[:-1].split()) for *_, text in facts(40)])
    for name, count in (("questions.json", 40), ("questions-dev.json", 8)):
        write(name, [json.dumps({"version": "v2.0", "data": [{"title": "Pond", "paragraphs": [*questions(count)]}]})])
    # A prediction is saved every 200,000 characters.
    write("longer.csv", ["id,text", *(f"{row},{' '.join([each[-1]] * 100)}" for row, each in enumerate(facts(70)))])


def _write_untidy_files(folder):
    """Write rows with rare classes, and with copies that differ in case, spacing or a final stop."""
    rng = random.Random(1)
    texts = {mood: [] for mood in MOODS}
    for mood, first, second, here, there in itertools.product(MOODS, ANIMALS, ANIMALS, PLACES, PLACES):
        texts[mood].append(f"The {first} is {mood} near the {here} near the {second} near the {there}.")
    for each in texts.values():
        rng.shuffle(each)

    def take(**counts):
        rows = [(texts[mood].pop(), mood) for mood, count in counts.items() for _ in range(count)]
        return rng.sample(rows, len(rows))

    def copies(rows):
        changes = itertools.cycle([str.upper, lambda text: text.replace(" ", "  ", 1), lambda text: text[:-1]])
        return [(next(changes)(text), mood) for text, mood in rows]

    def write(name, rows):
        _write(folder / name, ["text,label", *map(",".join, rows)])

    labelled = take(calm=140, glad=6, cross=6)
    skewed = [*labelled, *copies(labelled[:45])]
    write("skewed.csv", rng.sample(skewed, len(skewed)))
    # A teacher labels 256 examples at a time.
    unlabelled = take(calm=90, glad=90, cross=90)
    unlabelled += [*copies(unlabelled[:30]), *copies(labelled[40:70]), *labelled[:5]]
    _write(folder / "unlabelled.csv", ["text", *(text for text, _ in rng.sample(unlabelled, len(unlabelled)))])

    unseen = take(calm=8, glad=8, cross=8)
    unseen[:4] = [(text, MOODS[MOODS.index(mood) - 1]) for text, mood in unseen[:4]]  # so that no score is perfect
    write("unseen.csv", unseen)
    write(
        "partly-seen.csv",
        [*unseen, *(row.split(",") for row in (folder / "reviews.csv").read_text().splitlines()[1:13])],
    )
