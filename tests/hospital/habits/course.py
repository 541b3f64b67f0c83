"""How patients get worse and better, and what should alert."""

from hospital.habits.registry import habit
from hospital.levels import Level


@habit("stay")
def ordinary_course(story):
    for _ in range(3):
        story.draw(story.random.choice(story.scale.levels))


@habit("stay", model="lnlca")
def ill_then_worse(story):
    story.fall_ill()
    story.draw(Level.WORSE)


@habit("stay")
def relapse_after_one_good_panel(story):
    story.fall_ill()
    story.draw(Level.WELL)
    story.draw(Level.ILL)


@habit("stay", model="lnlca")
def worse_after_a_panel_filled_in_lower(story):
    story.recover()
    story.fall_ill()
    story.report(story.take(Level.MODERATE, after_hours=0.25))
    story.draw(Level.WORSE)


@habit("stay")
def older_panel_arrives_last(story):
    """The patient was well, and is now ill. The good news is out of date when it comes."""
    story.recover()
    older = story.take(Level.WELL)
    story.fall_ill()
    story.patient.samples[older.order] = older
    story.speaker.report(story.patient, older)
    story.check()


@habit("stay")
def corrected_to_well(story):
    story.recover()
    corrected = story.correct(story.fall_ill(), Level.WELL)
    story.patient.alert = None
    story.speaker.report(story.patient, corrected, status="corrected")
    story.check()


@habit("stay")
def corrected_to_ill(story):
    story.recover()
    first = story.take(Level.WELL)
    story.speaker.report(story.patient, first)
    story.report(story.correct(first, Level.ILL), status="corrected")
    story.check(delayed=story.sometimes())


@habit("stay", model="lnlca")
def correction_removes_a_rise(story):
    """The earlier of two panels is corrected, so the risk never rose."""
    story.recover()
    story.wait(50)
    earlier = story.draw(Level.WELL)
    later = story.take(Level.MODERATE)
    story.report(later)
    story.patient.page(later)
    story.check()
    story.patient.alert = None
    story.speaker.report(story.patient, story.correct(earlier, Level.MODERATE), status="corrected")
    story.check()


@habit("stay")
def no_blood_for_days(story):
    story.fall_ill()
    story.wait(80)
    story.check()


@habit("stay", model="covid-pooled")
def crp_and_ldh_age_out(story):
    """Only routine blood is taken for days, so the risk falls although nothing that raised it was measured again."""
    story.fall_ill()
    for _ in range(5):
        sample = story.take(Level.ILL, after_hours=23)
        del sample.values["crp"]
        del sample.values["ldh"]
        story.report(sample)
        story.check()
    # Measured again they are as bad as before, which is no news.
    story.draw(Level.ILL)
