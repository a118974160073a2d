"""The deliberate breaks of what earlier releases did. Any other difference from a release's record is a fault."""

from typing import Any, NamedTuple


class Revision(NamedTuple):
    """One value in the records of some releases, and what the tests expect in its place."""

    releases: tuple[str, ...]
    file: str
    keys: tuple[str | int, ...]  # those that lead to the value
    old: Any
    new: Any


class Break(NamedTuple):
    entry: str  # the bold opening of its entry in CHANGELOG.md
    test: str  # the name of a test, anywhere under tests/, that checks the new behaviour
    revisions: tuple[Revision, ...] = ()


def _changed_scores(command, **changes):
    """Return the revisions of what f59b802 printed for a command. Each change is the old value and the new."""
    keys = ("reports", command, 0)
    return tuple(Revision(("f59b802",), "expected.json", (*keys, key), *pair) for key, pair in changes.items())


# The new values are what f59b802 itself gives for a file of only the unseen rows.
_UNSEEN_SCORES = (
    *_changed_scores(
        "evaluate classify --model classes --data inputs/partly-seen.csv",
        accuracy=(0.8333333333333334, 0.75),
        f1=(0.8278943278943279, 0.73677),
        matthews_correlation=(0.7616822429906542, 0.64894),
        examples=(36, 24),
    ),
    *_changed_scores(
        "evaluate squad_v2 --model answers --data inputs/questions-dev.json",
        best_f1_thresh=(1.041459999999999, 1.20321),
        examples=(8, 5),
    ),
    *_changed_scores("evaluate ner --model tags --data inputs/animals.conll", examples=(40, 5)),
    *_changed_scores(
        "evaluate regress --model numbers --data inputs/pairs.csv",
        pearson=(0.9074241501286864, 0.93785),
        spearmanr=(0.8624826109848314, 1.0),
        mse=(73.95858574825, 146.272),
        mae=(7.2945075, 10.1081),
        examples=(40, 6),
    ),
)

# Of the 20 rows that f59b802 holds out of skewed.csv, 10 differ from a training row only in case, spacing or a stop.
_SHARED_COPIES = tuple(
    Revision(("f59b802",), "expected.json", (*keys, "shared/examples"), old=0, new=10)
    for keys in (
        ("stopped", "finetuning", "printed", 0),
        ("stopped-stages", "adapt-in-teacher", "printed", 0),
        ("stopped-stages", "adapt-in-student", "printed", 0),
        ("stopped-stages", "adapt-in-distilling", "printed", 0),
        ("stopped-stages", "distill-in-labelling", "printed", 0),
        ("stopped-stages", "distill-in-training", "printed", 0),
        ("stopped-sweep", "trials", 0, "metrics"),
        ("stopped-sweep", "trials", 1, "metrics"),
    )
)

_POOLING_DEFAULT = (
    Revision(("0.1.0", "f59b802"), "interface.json", ("names", "embed", "parameters", 6, 2), "'mean'", "None"),
    Revision(
        ("0.1.0", "f59b802"), "interface.json", ("commands", "embed", "flags", "--pooling", "default"), "mean", None
    ),
)

_STUDENT_DEFAULT = (
    Revision(("f59b802",), "interface.json", ("names", "adapt", "parameters", 6, 2), "'tiny'", "'auto'"),
    Revision(("f59b802",), "interface.json", ("commands", "adapt", "flags", "--student", "default"), "tiny", "auto"),
)

_SPLIT_DEFAULT = (
    Revision(("0.1.0", "f59b802"), "interface.json", ("names", "evaluate", "parameters", 4, 2), "'validation'", "None"),
    Revision(
        ("0.1.0", "f59b802"),
        "interface.json",
        ("commands", "evaluate", "flags", "--split", "default"),
        "validation",
        None,
    ),
)
_DISTILL_DEFAULT = (
    Revision(("f59b802",), "interface.json", ("names", "distill", "parameters", 5, 2), "'tiny'", "'auto'"),
    Revision(("f59b802",), "interface.json", ("commands", "distill", "flags", "--student", "default"), "tiny", "auto"),
)

BREAKS = (
    Break("An export's graph is in the folder `onnx`.", "test_a_classifier_gives_its_sources_probabilities"),
    Break("Predictions of classes have two more fields.", "test_a_table_has_the_columns_and_is_read_back_without_them"),
    Break("A graph ignores `--batch-size`.", "test_a_text_gets_the_same_alone_and_in_any_order"),
    Break(
        "`publish` uploads a sentence encoder's modules.",
        "test_a_sentence_encoders_pooling_is_downloaded_and_published",
    ),
    Break("`evaluate`'s `split` defaults to `None`.", "test_no_split_means_validation", _SPLIT_DEFAULT),
    Break(
        "`distill` suits the student's size to the budget.",
        "test_distill_takes_that_size_and_a_slow_adapt_tunes_only_its_teacher",
        _DISTILL_DEFAULT,
    ),
    Break(
        "`finetune` and `adapt` learn the rows that they hold out.",
        "test_every_label_is_learnt_and_none_flatters_the_score",
    ),
    Break(
        "`tiny` students of single texts are not pre-trained.",
        "test_a_student_with_no_text_knows_words_that_only_its_teacher_knew",
    ),
    Break(
        "`training.compile: auto` compiles only long runs of full rows.",
        "test_a_gpu_compiles_by_default_only_a_long_run_of_full_rows",
    ),
    Break("A new tagger's entity scores are calibrated.", "test_entities_are_as_sure_as_they_are_right"),
    Break(
        "A corpus reads its PDF, Word and HTML files, and Markdown without its marks.",
        "test_every_format_gives_the_same_sentences_with_no_warning",
    ),
    Break(
        "`embed` reads a web page or a Markdown file as one text, without its markup.",
        "test_a_web_page_or_markdown_file_is_one_text_without_its_markup",
    ),
    Break(
        "`adapt` keeps the teacher unless the student is about as good.",
        "test_auto_keeps_the_teacher_unless_a_student_is_shown_to_be_as_good",
        _STUDENT_DEFAULT,
    ),
    Break("A finished folder holds none of your text.", "test_finished_folders_hold_no_text_token_ids_or_paths"),
    Break("A finished folder loses its working files.", "test_a_finished_folder_holds_no_text_path_or_working_file"),
    Break("Two models or files for one flag are refused.", "test_two_values_for_one_flag_are_refused"),
    Break(
        "Rows that a model was trained on leave its score.", "test_evaluate_scores_only_the_unseen_rows", _UNSEEN_SCORES
    ),
    Break(
        "Near copies count as the same text.",
        "test_copies_stay_on_one_side_of_the_hold_out_and_out_of_the_unlabelled_text",
        _SHARED_COPIES,
    ),
    Break("A rare class with five rows has one held out.", "test_a_rare_class_with_five_rows_has_one_held_out"),
    Break("A time limit is planned in steps.", "test_a_time_limit_shortens_the_schedule_and_its_revisions_repeat_it"),
    Break(
        "A run refuses a teacher or student that was replaced.",
        "test_a_lost_stage_is_made_again_and_a_replaced_input_is_refused",
    ),
    Break("New repositories are private.", "test_only_a_new_repository_takes_its_visibility_from_the_flags"),
    Break("`--output` replaces only its own unchanged output.", "test_only_an_unchanged_output_is_replaced"),
    Break("A second `audit` refuses files that were edited.", "test_corrections_survive_a_second_audit"),
    Break("CSV and TSV outputs are written for Excel.", "test_no_cell_is_a_formula_and_our_reader_gets_the_text_back"),
    Break(
        "An `.xlsx` output holds the whole input workbook.",
        "test_a_table_under_a_title_keeps_its_place_and_sorts_with_its_new_columns",
    ),
    Break("`export --data` scores only unseen rows.", "test_rows_that_the_model_was_trained_on_stay_out_of_the_score"),
    Break("Skewed classes are judged by macro F1.", "test_skewed_classes_go_by_macro_f1"),
    Break("Unreadable text gets no prediction.", "test_unreadable_text_gets_no_prediction_and_a_warning"),
    Break("Blank and unreadable texts count as misses.", "test_evaluate_and_audit_score_what_predict_gives"),
    Break(
        "A SQuAD 2.0 model from elsewhere abstains in `predict`.",
        "test_a_model_from_elsewhere_abstains_only_if_it_has_learnt_to",
    ),
    Break(
        "Taggers read text alike in training, `evaluate` and `predict`.",
        "test_a_text_far_longer_than_any_in_training_is_cut_alike_for_scores_and_predictions",
    ),
    Break(
        "`Predictor.frame` gives labels the type that they had in training.", "test_labels_come_back_as_pandas_has_them"
    ),
    Break("Predictions are not read as labels.", "test_the_user_s_labels_are_read_and_predictions_alone_are_refused"),
    Break(
        "A `label` that may be a prediction is refused.",
        "test_predictions_that_were_rounded_or_moved_are_refused_until_a_column_is_named",
    ),
    Break(
        "A lone carriage return in a quoted cell is kept.",
        "test_a_lone_carriage_return_is_text_in_a_quoted_cell_and_otherwise_ends_a_row",
    ),
    Break(
        "The `.resume` beside an output is a locked folder.",
        "test_an_output_s_cache_is_locked_outlives_an_error_and_goes_at_the_end",
    ),
    Break("A `RunResult` prints as its folder.", "test_a_result_can_be_a_key_and_still_shows_its_scores"),
    Break(
        "A long run of blank cells among several labels is unlabelled.",
        "test_rows_that_nobody_has_reached_are_not_rows_without_labels",
    ),
    Break("A blank label no longer stops a command.", "test_a_missing_label_is_named_by_its_line"),
    Break("A subject or title is read with its body.", "test_a_model_joins_the_columns_that_it_was_trained_on"),
    Break("More layouts give a row several labels.", "test_every_form_gives_the_same_sets_of_labels"),
    Break("Survey headers, merged cells and legend sheets are understood.", "test_files_as_users_bring_them"),
    Break(
        "Offsets that are shifted throughout a file are corrected.", "test_each_way_of_counting_gives_the_same_entities"
    ),
    Break("An annotation tool's rows for one text are one example.", "test_prodigy_s_rows_for_one_text_are_merged"),
    Break("Tasks that nobody annotated are unlabelled.", "test_doccano_s_rows_that_nobody_reached"),
    Break("A model's spans are not read as labels.", "test_a_model_s_spans_are_not_labels"),
    Break(
        "Labels that stay keep their part of the head.",
        "test_classes_that_stay_keep_their_logits_and_lost_ones_are_named",
    ),
    Break(
        "Emoji that touch words join the vocabulary.", "test_a_word_survives_the_emoji_that_touches_it_also_in_stock"
    ),
    Break(
        "`finetune`'s default length leaves out untrained positions.",
        "test_a_model_fine_tuned_on_short_rows_keeps_to_it",
    ),
    Break(
        "`adapt` takes the multilingual teacher for mixed languages.",
        "test_mixed_languages_get_the_multilingual_teacher",
    ),
    Break(
        "`embed` and fill-mask keep to the length that a model was trained at.", "test_embed_and_fill_mask_keep_to_it"
    ),
    Break(
        "`embed`'s `pooling` defaults to `None`.",
        "test_a_folder_that_states_its_pooling_gives_sentence_transformers_vectors",
        _POOLING_DEFAULT,
    ),
    Break(
        "Offline, a Hub encoder with an incomplete cache is refused.",
        "test_an_encoder_is_refused_offline_until_its_files_are_known",
    ),
    Break("`export` refuses a SetFit model.", "test_setfits_head_is_named_and_never_read"),
    Break(
        "A sentence encoder's export has one more output.",
        "test_a_folder_that_states_its_pooling_gives_sentence_transformers_vectors",
    ),
)
