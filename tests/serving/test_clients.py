"""The real clients against real servers. Stock transformers and sentence-transformers give the right answers."""

import httpx
import numpy as np
import openai
import pytest
import transformers
from huggingface_hub import InferenceClient

from hf_bert_repro import UserError, embed, predict
from hf_bert_repro.commands.serve import serve
from hf_bert_repro.serving.predicting import Classifier

TEXTS = ["the day was good", "ada moss went home then ate in oslo", "bad"]
_http = httpx.Client(trust_env=False, timeout=120)


def client(url, **options):
    return InferenceClient(url, token="unused", **options)


def post(url, **body):
    response = _http.post(url, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def assert_same_ranking(found, expected):
    assert [each["label"] for each in found] == [each["label"] for each in expected]
    assert [each["score"] for each in found] == pytest.approx([each["score"] for each in expected], abs=1e-5)


@pytest.mark.parametrize("name", ["classes", "several", "numbers"])
def test_a_classifier_answers_as_the_stock_pipeline_does(name, models, urls):
    stock, url = transformers.pipeline("text-classification", str(models(name)), top_k=None, device="cpu"), urls(name)
    expected = stock(TEXTS)
    assert_same_ranking(client(url).text_classification(TEXTS[0]), expected[0])
    assert_same_ranking(client(url).text_classification(TEXTS[0], top_k=1), expected[0][:1])
    assert_same_ranking(post(f"{url}/predict", inputs=TEXTS[0], truncate=True), expected[0])
    for found in (post(f"{url}/predict", inputs=[[text] for text in TEXTS]), post(url, inputs=TEXTS)):
        for pair in zip(found, expected, strict=True):
            assert_same_ranking(*pair)
    [paired] = stock([{"text": TEXTS[0], "text_pair": TEXTS[1]}])
    assert_same_ranking(post(f"{url}/predict", inputs=TEXTS[:2]), paired)


def test_several_labels_say_which_apply(models, urls):
    [expected] = predict(models("several"), TEXTS[1])
    found = client(urls("several")).text_classification(TEXTS[1])
    assert [each.label for each in found if each["applies"]] == expected["labels"]


def test_the_best_label_carries_the_scope():
    prediction = {"label": "a", "probabilities": {"a": 0.75, "b": 0.25}, "scope_score": 0.01, "in_scope": False}
    best, other = Classifier.result(None, prediction, Classifier.options())
    assert best == {"label": "a", "score": 0.75, "scope_score": 0.01, "in_scope": False}
    assert other == {"label": "b", "score": 0.25}


def test_a_body_that_notepad_saved_is_read(urls):
    saved = _http.post(urls("classes"), content='{"inputs": "good"}\r\n'.encode("utf-8-sig"))
    assert saved.json() == post(urls("classes"), inputs="good")


def test_a_blank_text_gets_no_label_and_keeps_its_place(urls):
    assert list(map(len, post(urls("classes"), inputs=["good", " ", "bad"]))) == [3, 0, 3]


def test_a_tagger_gives_the_mentions_of_predict(models, urls):
    text = "😀 " + " ".join(TEXTS * 8)  # longer than one window
    [expected] = predict(models("tags"), text)
    found = client(urls("tags")).token_classification(text, aggregation_strategy="simple")
    assert [(each.entity_group, each.start, each.end) for each in found] == [
        (each["type"], each["start"], each["end"]) for each in expected["entities"]
    ]
    assert found
    assert all(text[each.start : each.end] == each.word for each in found)
    left = client(urls("tags")).token_classification(text, ignore_labels=[found[0].entity_group])
    assert left == [each for each in found if each.entity_group != found[0].entity_group]


def test_an_answerer_gives_the_answers_of_predict(models, urls):
    [expected] = predict(models("answers"), question="who", context=TEXTS[1], null_threshold=1e9)
    ask = client(urls("answers")).question_answering
    found = ask("who", TEXTS[1], handle_impossible_answer=False)
    assert (found.answer, found.start, found.end) == (expected["answer"], expected["start"], expected["end"])
    assert found.score == pytest.approx(expected["score"], abs=1e-5)
    several = ask("who", TEXTS[1], top_k=3, handle_impossible_answer=False)
    assert [each.answer for each in several] == [each["answer"] for each in expected["candidates"][:3]]
    assert bool(ask("who", TEXTS[1], handle_impossible_answer=True).answer) == (expected["null_margin"] <= 0)
    assert (ask("who", " ").answer, ask("who", " ").score) == ("", 0)


def test_a_sentence_encoder_gives_sentence_transformers_vectors(models, urls):
    from sentence_transformers import SentenceTransformer

    stock, hub = SentenceTransformer(str(models("sentences")), device="cpu"), client(urls("sentences"))
    texts = [*TEXTS, "good day " * 30, TEXTS[0]]
    unit = stock.encode(texts, normalize_embeddings=True)
    np.testing.assert_allclose(hub.feature_extraction(texts), unit, atol=1e-5)
    np.testing.assert_allclose(post(f"{urls('sentences')}/embed", inputs=texts[:2]), unit[:2], atol=1e-5)
    np.testing.assert_allclose(hub.feature_extraction(texts[0], normalize=False), stock.encode(texts[:1]), atol=1e-5)
    asked = stock.encode(texts, prompt_name="query", normalize_embeddings=True)
    assert not np.allclose(asked, unit, atol=1e-3)
    np.testing.assert_allclose(hub.feature_extraction(texts, prompt_name="query"), asked, atol=1e-5)
    np.testing.assert_allclose(hub.sentence_similarity(texts[0], texts[1:]), unit[1:] @ unit[0], atol=1e-5)
    assert _http.post(urls("sentences"), json={"inputs": texts, "truncate": False}).status_code == 413


def test_openais_client_reads_base64_and_floats(models, urls):
    create = openai.OpenAI(base_url=f"{urls('plain')}/v1", api_key="unused", max_retries=0).embeddings.create
    vectors = embed(models("plain"), TEXTS)
    for options in ({}, {"encoding_format": "float"}, {"dimensions": 8}):
        found, cut = create(model="any", input=TEXTS, **options), vectors[:, : options.get("dimensions")]
        expected = cut / np.linalg.norm(cut, axis=1, keepdims=True)
        np.testing.assert_allclose([each.embedding for each in found.data], expected, atol=1e-5)
        assert [each.index for each in found.data] == [0, 1, 2]
    tokenizer = transformers.AutoTokenizer.from_pretrained(models("plain"))
    assert found.usage.prompt_tokens == sum(map(len, tokenizer(TEXTS)["input_ids"]))
    for ids in ([[9906, 1917]], [9906] * 3000):
        with pytest.raises(openai.UnprocessableEntityError, match="check_embedding_ctx_length=False"):
            create(model="any", input=ids)


def test_info_describes_the_model_without_its_path(models, urls):
    info = client(urls("classes"), provider="hf-inference").get_endpoint_info()
    assert (info["model_id"], info["max_input_length"]) == ("classes", 64)
    assert info["model_type"]["classifier"]["id2label"] == {"0": "up", "1": "down", "2": "odd"}
    assert _http.get(f"{urls('classes')}/health").status_code == 200


@pytest.mark.parametrize(
    ("name", "path", "content", "status", "words"),
    [
        ("classes", "/predict", b'{"inputs": "a"', 400, "not JSON"),
        ("classes", "/predict", '{"inputs": "café"}'.encode("latin-1"), 400, "UTF-8"),
        ("classes", "/predict", rb'{"inputs": "\ud83d"}', 400, "not JSON"),
        ("classes", "/predict", b"[" * 5000, 400, "not JSON"),
        ("classes", "/predict", b'["a"]', 422, "JSON object"),
        ("classes", "/predict", b'{"text": "a"}', 422, "no `inputs`"),
        ("classes", "/predict", b'{"inputs": []}', 400, "empty"),
        ("classes", "/predict", b'{"inputs": ["a", "b", "c"]}', 422, '[["a"], ["b"]]'),
        ("classes", "/predict", b'{"inputs": [["a"], [7]]}', 422, '[["a"], ["b"]]'),
        ("classes", "/predict", b'{"inputs": [%s["a"]]}' % (b'["a"],' * 2048), 413, "at most 2,048"),
        ("classes", "/predict", b'{"inputs": "a", "raw_scores": true}', 422, "softmax"),
        ("classes", "/", b'{"inputs": "a", "parameters": {"top_k": 0}}', 422, "top_k"),
        ("classes", "/embed", b'{"inputs": "a"}', 404, "/predict"),
        ("tags", "/predict", b'{"inputs": ["a", "b"]}', 422, "one pair"),
        ("answers", "/", b'{"inputs": "who"}', 422, "answers questions"),
        ("answers", "/predict", b'{"inputs": ["a", "b"], "doc_stride": 3}', 422, "does not take `doc_stride`"),
        ("plain", "/embed", b'{"inputs": [["a"], ["b"]]}', 422, '["a", "b"]'),
        ("plain", "/embed", b'{"inputs": "a", "dimensions": 33}', 422, "at most 32"),
        ("plain", "/embed", b'{"inputs": "a", "prompt_name": "odd"}', 422, "'query'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_cause(urls, name, path, content, status, words):
    response = _http.post(urls(name) + path, content=content)
    assert (response.status_code, response.json().keys()) == (status, {"error", "error_type"})
    assert words in response.json()["error"]


def test_a_model_of_choices_is_refused(models):
    with pytest.raises(UserError, match="no protocol to serve"):
        serve(models("choices"), port=0)
