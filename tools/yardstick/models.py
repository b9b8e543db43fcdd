"""Runs pretrained models with their layers swapped, and fails unless they agree with stock PyTorch.

Needs transformers. Weights come from Hugging Face, or from the folder given as --weights.
"""

import argparse
import copy
from typing import Any

import torch
import transformers

import gemmsmith.torch as gt

SENTENCES = [
    "A matrix is a rectangular array of numbers.",
    "The ferry leaves at dawn, unless the fog is too thick for the pilot to see the harbour wall.",
    "How many tokens fit in one batch?",
    "Bread",
]


def swapped(stock: Any) -> Any:
    ours = copy.deepcopy(stock)
    report = gt.swap(ours, static_weights=True)
    print(f"{len(report.swapped)} layers swapped, and left alone: {report.skipped or 'none'}")
    return ours


def generate(weights: str, device: str) -> bool:
    """The same greedy tokens, in f32."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(weights)
    stock = transformers.AutoModelForCausalLM.from_pretrained(weights, dtype=torch.float32)
    prompt = tokenizer("The three laws of motion are", return_tensors="pt").to(device)
    theirs, ours = (
        model.generate(**prompt, do_sample=False, min_new_tokens=48, max_new_tokens=48)[0]
        for model in (stock.to(device), swapped(stock))
    )
    print(repr(tokenizer.decode(ours)))
    print(f"{int((ours == theirs).sum())} of {len(theirs)} tokens are the same")
    return bool(torch.equal(ours, theirs))


def embed_patches(weights: str, device: str) -> bool:
    """The same patch embeddings, in f32, judged by FP64."""
    torch.backends.cudnn.allow_tf32 = False
    vit = transformers.AutoModel.from_pretrained(weights, dtype=torch.float32)
    stock = vit.embeddings.patch_embeddings.to(device)
    images = torch.rand(4, 3, 224, 224, device=device) * 2 - 1
    exact = copy.deepcopy(stock).double()(images.double())
    theirs, ours = ((layer(images) - exact).abs().max() for layer in (stock, swapped(stock)))
    print(f"largest error {ours:.1e}, and stock's {theirs:.1e}, in values to {exact.max():.1f}")
    return bool(ours < 1e-5 * exact.max())


def embed_sentences(weights: str, device: str) -> bool:
    """Sentence embeddings with a cosine of 0.999 or more, in bf16."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(weights)
    stock = transformers.AutoModel.from_pretrained(weights, dtype=torch.bfloat16).to(device)
    batch = tokenizer(SENTENCES, padding=True, return_tensors="pt").to(device)
    theirs, ours = (
        (model(**batch).last_hidden_state.double() * batch["attention_mask"][..., None]).sum(1)
        for model in (stock, swapped(stock))
    )
    cosine = torch.cosine_similarity(ours, theirs).min()
    print(f"least cosine {cosine:.6f}")
    return bool(cosine >= 0.999)


CHECKS = {
    "smollm2": (generate, "HuggingFaceTB/SmolLM2-135M"),
    "vit": (embed_patches, "google/vit-base-patch16-224"),
    "minilm": (embed_sentences, "sentence-transformers/all-MiniLM-L6-v2"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=CHECKS)
    parser.add_argument("--weights")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    check, weights = CHECKS[args.model]
    agrees = check(args.weights or weights, args.device)
    counters = gt.counters(args.device)
    print(f"{counters.compiled} kernels compiled, and {counters.cached} found in the cache")
    raise SystemExit(0 if agrees and counters.compiled + counters.cached else "They disagree.")


if __name__ == "__main__":
    main()
