"""The knowledge check of chapter 22, on kernels."""

from lib.grade.checker.questions import Explain, MultipleChoice, Numeric, SingleChoice, right, wrong

QUESTIONS = [
    SingleChoice(
        "22.order",
        "simple",
        "A matrix lies in memory row after row. Why is a compiled product faster when its inner "
        "loop goes along a row than when it goes down a column?",
        right(
            "It uses whole cache lines, and adds to many sums at once.",
            "Neighbouring weights arrive together and go to different sums, which suits SIMD.",
        ),
        wrong(
            "It needs fewer multiplications to reach the same answer.",
            "Either order multiplies by every weight exactly once.",
        ),
        wrong(
            "It rounds its sums less carefully, which takes less time.",
            "Each sum gets the same terms in the same order, and the results agree to the bit.",
        ),
        wrong(
            "It lets the compiler share the rows among the processor's cores.",
            "The gain came with a single thread, before any work was shared out.",
        ),
    ),
    Numeric(
        "22.intensity",
        "medium",
        "A kernel multiplies 6 tokens by a matrix of 8-bit weights, and reads each weight once. "
        "Counting only the weights' bytes, what is its arithmetic intensity in FLOPs a byte?",
        answer=12,
        tolerance=0,
        explanation="A weight is one byte. Each of 6 tokens multiplies by it and adds the product "
        "to a sum, which makes 12 FLOPs.",
        mistakes={
            6: "A weight costs each token two FLOPs: a multiplication and an addition.",
            2: "That is for one token. Here several share each reading of a weight.",
            1.5: "You divided by the number of bits. The intensity counts bytes.",
        },
    ),
    SingleChoice(
        "22.above_the_roof",
        "medium",
        "You time a kernel by calling it 1,000 times on one matrix of 2 MB. It reads three times "
        "as fast as the machine's memory bandwidth. What is the likely reason?",
        wrong(
            "SIMD fetches several numbers at once, which triples the bandwidth.",
            "Wide instructions speed up the arithmetic. Bytes leave main memory no faster.",
        ),
        wrong(
            "Each thread has a memory bandwidth of its own.",
            "The cores share the way to memory, and the measured bandwidth is for all of them.",
        ),
        right(
            "The matrix stayed in the CPU cache between the calls.",
            "After the first call, main memory was hardly read. A whole model would not fit there.",
        ),
    ),
    Numeric(
        "22.excess",
        "medium",
        "A kernel stores each weight plus 8. One quad holds 10, 8, 5 and 9, and meets the "
        "activations 2, 4, -1 and 1. What is the dot product of the real weights with those "
        "activations, before any scale?",
        answer=8,
        tolerance=0,
        explanation="The instruction gives 20 + 32 - 5 + 9 = 56. The activations add up to 6, so "
        "the excess is 8 × 6 = 48, which leaves 8. The weights 2, 0, -3 and 1 give the same.",
        mistakes={
            56: "That is what the instruction gives. Every stored number is 8 too large.",
            48: "Each weight's extra 8 is multiplied by an activation. Take all of those off.",
            24: "The extra 8s are multiplied by the activations, so they do not add up to 32.",
        },
    ),
    SingleChoice(
        "22.same_bits",
        "hard",
        "An integer kernel gives a token the same bits alone and in a batch. Which change would "
        "put an end to that?",
        right(
            "Letting all the tokens of a batch share each group's scale.",
            "Another token's large activation would then change how this one is rounded.",
        ),
        wrong(
            "Adding a group's whole numbers backwards when the batch is large.",
            "Whole numbers are added with no rounding, so their order makes no difference.",
        ),
        wrong(
            "Sharing the panels among more threads for a batch.",
            "One thread still does all of a column's sum, in the same order as before.",
        ),
        wrong(
            "Unpacking each group once for all the tokens of a batch.",
            "Each token still meets the same numbers, and adds its groups in the same order.",
        ),
    ),
    MultipleChoice(
        "22.fusion",
        "hard",
        "You fuse a block's norm, SwiGLU and addition with its products. Which of these fall?",
        right(
            "The number of kernels that are started.",
            "One call now does what several did, so there is less overhead.",
        ),
        right(
            "The tensors that are made between steps.",
            "A result is used while it is at hand, and need not be stored for the next kernel.",
        ),
        right(
            "The places where a stage can be swapped.",
            "The steps are compiled together. That is why `lib` keeps most operations apart.",
        ),
        wrong(
            "The bytes of weights that are read.",
            "Every weight is still needed once. Only storing it in fewer bits would change that.",
        ),
        wrong(
            "The FLOPs that the two products take.",
            "The arithmetic is the same. Fusion changes what happens around it.",
        ),
    ),
    Explain(
        "22.rewrite",
        "hard",
        "A model uses all of its 4 GB of weights for every token. It writes 9 tokens a second on a "
        "laptop that reads 40 GB a second. A friend offers to make it five times as fast by "
        "rewriting the kernels in assembly language. What do you tell them?",
        model_answer="Each token reads all 4 GB, so the laptop can give at most 10 tokens a "
        "second. The kernels are already at nine tenths of the roof, and no rewriting can gain "
        "more than about a tenth. To go faster we must raise the arithmetic intensity: store the "
        "weights in fewer bits, or get several tokens from each reading by batching or "
        "speculation. Better kernels might still speed up prefill, which is compute-bound.",
    ),
]
