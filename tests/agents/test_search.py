"""Finding stored notes, and the mark that one answers the query."""

import pytest

from askonce.models.reranker import Reranker

NOTES = {
    "如何部署服务？": "先构建镜像，再推送到仓库，最后更新集群。",
    "发布失败怎么办？": "立即回滚到上一个版本，并通知值班人员。",
    "日志在哪里？": "日志保存在对象存储中，保留三十天。",
    "データベースの復元": "毎晩のバックアップから復元します。",
    "캐시는 어디에 있나요?": "캐시는 메모리에 저장됩니다.",
}
INCREMENT = "What does Retry.increment do with the total, connect and read counts?"
COUNTS = (
    "It returns a new Retry with total lowered by one. A connect error also lowers connect, and a read error lowers "
    "read; a timeout counts as either. When any count falls below zero it raises MaxRetryError."
)


@pytest.mark.both_stores
@pytest.mark.parametrize("key", [None, "ab" * 32])
def test_words_of_unspaced_scripts_are_found(open_cache, key, monkeypatch):
    if key:
        monkeypatch.setenv("ASKONCE_ENCRYPTION_KEY", key)
    cache = open_cache()
    ids = [cache.set("m", prompt, answer).id for prompt, answer in NOTES.items()]
    for text, at in {"回滚": 1, "滚": 1, "日志保留多少天": 2, "バックアップ": 3, "메모리": 4}.items():
        assert [match.entry.id for match in cache.query(text)] == [ids[at]], text
    assert cache.query("天气") == []
    cache.invalidate(ids[1])
    assert cache.query("回滚") == []
    assert (cache.check().problems, cache.check().repairs) == ([], [])


def test_a_lone_neighbour_is_background_and_not_the_answer(cache):
    cache.set("m", INCREMENT, COUNTS)
    assert [match.answers for match in cache.query("How do total, connect and read interact in Timeout?")] == [False]
    assert [match.answers for match in cache.query("When is MaxRetryError raised?")] == [True]


@pytest.mark.parametrize(("log_odds", "marked"), [(9.0, True), (-2.0, False), (-9.0, False)])
def test_a_mark_does_not_depend_on_rivals_and_the_best_entry_is_never_cut(cache, monkeypatch, log_odds, marked):
    read = []
    monkeypatch.setattr(Reranker, "score", lambda self, question, passage: read.append(passage) or log_odds)
    cache.set("m", INCREMENT, COUNTS)
    asked = "Which counts does a retry lower after a connect error?"
    assert [match.answers for match in cache.query(asked)] == [marked]
    for number in range(8):
        cache.set("m", f"Retry notes, part {number}", COUNTS)
    read.clear()
    assert cache.query(asked)[0].answers == marked
    assert len(read) == (1 if marked else 3)


def test_the_reranker_reads_the_sentences_that_bear_on_the_query(cache, monkeypatch):
    read = []
    monkeypatch.setattr(Reranker, "score", lambda self, question, passage: read.append(passage) or 0.0)
    filler = "The build compiles each module and links the objects. " * 200
    cache.set("m", "Describe the shop", f"{filler}Refunds go to the card. {filler}They take five days.")
    cache.query("How many days do refunds take?")
    [passage] = read
    assert all(each in passage for each in ("Describe the shop", "Refunds go to the card.", "They take five days."))
    assert len(passage) < 1000


def test_an_english_query_with_a_word_of_another_script_is_still_searched_by_meaning(cache, monkeypatch):
    monkeypatch.setattr(Reranker, "score", lambda self, question, passage: 9.0)
    cache.set("m", "How do I roll back a deployment?", "Run `deploy rollback`, which restores the previous image.")
    [match] = cache.query("how do I undo a release that went wrong? (发布)")
    assert match.similarity > 0.3
    assert not match.answers


@pytest.mark.parametrize(
    ("prompt", "asked"),
    [
        ("如何回滚部署？", "滚"),
        ("Как сбросить забытый пароль?", "сбросить забытый пароль"),
        ("Wie setze ich mein Passwort zurück?", "Wer setzt mein Passwort zurück?"),
    ],
)
def test_the_reranker_marks_nothing_in_another_language(cache, monkeypatch, prompt, asked):
    monkeypatch.setattr(Reranker, "score", lambda self, question, passage: 9.0)
    cache.set("m", prompt, prompt * 2)
    assert [match.answers for match in cache.query(asked)] == [False]


@pytest.mark.parametrize("quoted", ["./", "a\0/b.py", "\ud800.py"])
def test_what_only_looks_like_a_path_names_no_source(cache, write, quoted):
    write("retry.py", "total = 3\n")
    cache.set("m", INCREMENT, COUNTS, sources=["retry.py"])
    assert cache.query(f"what does `{quoted}` mean in bash") == []


def test_a_question_with_one_word_turned_round_is_not_marked(cache):
    cache.set("m", "When is an account locked?", "After five failed logins in a row, `Login.check` locks the account.")
    assert [match.answers for match in cache.query("When is an account unlocked?")] == [False]
