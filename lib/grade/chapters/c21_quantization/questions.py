"""The knowledge check of chapter 21, on quantization."""

from lib.grade.checker.questions import Explain, MultipleChoice, Numeric, SingleChoice, right, wrong

QUESTIONS = [
    SingleChoice(
        "21.what_changes",
        "simple",
        "A model is quantized from 16 bits to 4. What has happened to its weights?",
        right(
            "They are all still there, but each has been rounded.",
            "Every matrix keeps its shape. Each weight is now one of its group's 16 levels.",
        ),
        wrong(
            "The least useful three quarters have been removed.",
            "Removing weights is another technique, called pruning. Here no matrix changes shape.",
        ),
        wrong(
            "They are compressed, and come back exactly when they are used.",
            "That is true of packing alone. Dequantizing cannot tell which of many nearby values "
            "a weight once had.",
        ),
        wrong(
            "They have been trained again as a smaller model.",
            "Nothing was trained in this chapter, and the model has as many layers as before.",
        ),
    ),
    Numeric(
        "21.by_hand",
        "medium",
        "The weights -4.0, 1.3 and 0.2 share one scale, and are rounded to 4 bits as in the "
        "chapter. What is 1.3 read back as?",
        answer=1.5,
        tolerance=0.01,
        explanation="The scale is -4 ÷ -8 = 0.5. Then 1.3 ÷ 0.5 = 2.6, which rounds to 3, and "
        "3 × 0.5 = 1.5.",
        mistakes={
            3: "That is the whole number that is stored. Reading it back takes one more step.",
            1: "Find the scale first, and then the nearest level, which may be the one above.",
            1.3: "Dequantizing does not undo the rounding. Only multiples of the scale come back.",
        },
    ),
    SingleChoice(
        "21.outlier",
        "medium",
        "One weight in a group is fifty times as large as the rest. What does round-to-nearest "
        "do to that group at 4 bits?",
        right(
            "It keeps the large weight, and turns the others to zero.",
            "The large weight lands on the last level, 8 steps out. The others are then about a "
            "sixth of a step from zero, which is their nearest.",
        ),
        wrong(
            "It cuts the large weight down, and keeps the others well.",
            "That would happen with a fixed grid. Think about which weight decides the scale.",
        ),
        wrong(
            "It changes every weight by about the same percentage.",
            "That is how floating-point numbers behave. Here the levels are evenly spaced.",
        ),
        wrong(
            "It gives the large weight more bits than the others get.",
            "Every weight in the group gets the same four bits, whatever its size.",
        ),
    ),
    MultipleChoice(
        "21.savings",
        "hard",
        "You move a model from 16 bits to weight-only quantization at 4 bits. Which of these "
        "become much smaller?",
        right(
            "The memory that the model's matrices take.",
            "With their scales they take 4.5 bits per weight, where they took 16.",
        ),
        right(
            "The bytes that a short decode pass reads.",
            "Such a pass mostly reads weights, which is why quantization can make it faster.",
        ),
        wrong(
            "The KV cache's bytes for each token.",
            "Keys and values are activations. They are stored as before, unless you quantize "
            "them too.",
        ),
        wrong(
            "The multiplications in a long prefill.",
            "Every token still meets every weight, and the arithmetic is still done in floats.",
        ),
        wrong(
            "The number of weights in the model.",
            "Each weight takes fewer bits, but there are just as many of them.",
        ),
    ),
    Explain(
        "21.fair_test",
        "hard",
        "On one prompt, version A of a model leaves the published model's greedy reply at token "
        "5, and version B at token 40. A colleague concludes that B is much the better. What "
        "would you say, and what would you measure?",
        model_answer="The first changed token depends largely on luck. Where two tokens are "
        "nearly tied, a tiny error can swap them, and from there on the replies continue "
        "different texts. I would give all the models the same texts, and average the KL "
        "divergence from the published model over many tokens. That says which version is closer "
        "to the original. To learn whether either is good enough, I would score its answers on "
        "many items of our own task.",
    ),
    SingleChoice(
        "21.importance",
        "hard",
        "A matrix is rounded twice, with the same bits and groups. The first copy is closer to the "
        "published weights, yet the second gives the lower KL divergence. What is likely to be "
        "true of the second?",
        right(
            "Its errors are smaller on the weights that meet large inputs.",
            "A weight's error is multiplied by its input, and a few inputs are far larger than "
            "the rest. An importance matrix tells the search which those are.",
        ),
        wrong(
            "Its errors are smaller on the weights that are furthest from zero.",
            "An error of 0.01 changes the product just as much on a small weight as on a large "
            "one. Think about what the error is multiplied by.",
        ),
        wrong(
            "It has learned new facts from its calibration data.",
            "Calibration trains nothing. Even random tokens will do for it.",
        ),
        wrong(
            "Its whole numbers are packed into bytes with less loss.",
            "Packing loses nothing: the same whole numbers come back, in any layout.",
        ),
    ),
    Numeric(
        "21.whole_product",
        "medium",
        "A group's weights are stored as 3 and -2, with a scale of 0.5 and no offset. Its "
        "activations are rounded to 100 and 50, with a scale of 0.02. What does the group add to "
        "the output?",
        answer=2,
        tolerance=0.01,
        explanation="In whole numbers, 3 × 100 - 2 × 50 = 200. Both scales are applied once, to "
        "that sum: 200 × 0.5 × 0.02 = 2.",
        mistakes={
            200: "That is the sum of whole numbers. It still has to be turned into a float.",
            100: "The activations were divided by a scale too, and it has to be put back.",
            4: "Check the sign of the second weight, and that you have used both scales.",
        },
    ),
]
