"""The public models that askonce uses by default, each at a fixed revision."""

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
VERIFIER_BASE = "cross-encoder/nli-deberta-v3-xsmall"
MULTILINGUAL_VERIFIER_BASE = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

REVISIONS = {
    EMBEDDER: "751bff37182d3f1213fa05d7196b954e230abad9",
    MULTILINGUAL_EMBEDDER: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    VERIFIER_BASE: "a150876415327c80daeff35ca6f68f5ed8cf5c24",
    MULTILINGUAL_VERIFIER_BASE: "1427fd652930e4ba29e8149678df786c240d8825",
    RERANKER: "233902d25c440f23af6f7d6e94d2946bac0bee0a",
}

VERIFIERS = (VERIFIER_BASE, MULTILINGUAL_VERIFIER_BASE)
ADAPTED = (*VERIFIERS, RERANKER)
# The adapter that is merged into each base model, by a digest of that model's classifier.
ADAPTERS = {"052c4d20472ad0ea": "english", "d11194a01bf40cfb": "multilingual", "bb958ca2631741a2": "reranker"}
