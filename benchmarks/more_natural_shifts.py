"""More shifts in public tables, of the same kind as those of `natural_shifts`.

The search was designed on `MORE`, and a few constants were chosen on `FURTHER` too, with other
seeds. So neither is a held-out test: that takes new tables.
"""

import numpy as np

from natural_shifts import Split


def split(source, is_test, label, left_out, entity=""):
    return Split(*source.split("/"), is_test, label, left_out, entity)


MORE = {
    "insurance-west": split(
        "AER/HealthInsurance",
        lambda t: t.region == "west",
        lambda t: t.insurance == "yes",
        "region insurance",
    ),
    "college-urban": split(
        "AER/CollegeDistance",
        lambda t: t.urban == "yes",
        lambda t: t.education,
        "urban education",
        "unemp wage tuition distance",
    ),
    "arrests-later": split(
        "carData/Arrests", lambda t: t.year >= 2001, lambda t: t.released == "Yes", "year released"
    ),
    "doctors-women": split(
        "Ecdat/DoctorContacts",
        lambda t: t.sex == "female",
        lambda t: t.mdu > 2,
        "sex mdu",
        "linc lpi lc",
    ),
    "pay-information": split(
        "ISLR/Wage",
        lambda t: t.jobclass.str[0] == "2",
        lambda t: t.logwage,
        "jobclass wage logwage",
    ),
    "lectures-service": split(
        "lme4/InstEval", lambda t: t.service == 1, lambda t: t.y, "service y s"
    ),
    "credit-records": split(
        "modeldata/credit_data",
        lambda t: t.Records == "yes",
        lambda t: t.Status == "bad",
        "Records Status",
    ),
    "cells-segmented": split(
        "modeldata/cells",
        lambda t: t["class"] == "WS",
        lambda t: np.log(t.area_ch_1),
        "class case area_ch_1",
    ),
    "homes-cooled": split(
        "mosaicData/SaratogaHouses",
        lambda t: t.centralAir == "Yes",
        lambda t: np.log(t.price),
        "centralAir price",
    ),
    "borrowers-renting": split(
        "openintro/loans_full_schema",
        lambda t: t.homeownership == "RENT",
        lambda t: t.interest_rate,
        "homeownership interest_rate emp_title grade sub_grade",
    ),
    "pensions-eligible": split(
        "wooldridge/k401ksubs", lambda t: t.e401k == 1, lambda t: t.pira, "e401k p401k pira"
    ),
    "households-large": split(
        "Ecdat/BudgetFood", lambda t: t["size"] >= 5, lambda t: t.wfood, "size wfood"
    ),
}

FURTHER = {
    "patients-women": split(
        "AER/DoctorVisits", lambda t: t.gender == "female", lambda t: t.visits, "gender visits"
    ),
    "mothers-later": split("AER/GSS7402", lambda t: t.year >= 1990, lambda t: t.kids, "year kids"),
    "workers-banned": split(
        "AER/SmokeBan", lambda t: t.ban == "yes", lambda t: t.smoker == "yes", "ban smoker"
    ),
    "jobless-married": split(
        "Ecdat/Benefits", lambda t: t.married == "yes", lambda t: t.ui == "yes", "married ui"
    ),
    "wives-south": split(
        "Ecdat/HI", lambda t: t.region == "south", lambda t: t.whrswk, "region whrswk wght"
    ),
    "households-farming": split(
        "Ecdat/VietNamH", lambda t: t.farm == "yes", lambda t: t.lntotal, "farm lntotal commune"
    ),
    "callers-leaving": split(
        "modeldata/mlc_churn",
        lambda t: t.churn == "yes",
        lambda t: t.account_length,
        "churn account_length",
    ),
    "developers-open": split(
        "modeldata/stackoverflow",
        lambda t: t.OpenSource == 1,
        lambda t: t.CareerSatisfaction,
        "OpenSource CareerSatisfaction",
    ),
    "taxis-local": split(
        "modeldata/taxi", lambda t: t.local == "yes", lambda t: t.tip == "yes", "local tip"
    ),
    "pupils-older": split(
        "openintro/yrbss",
        lambda t: t.age >= 17,
        lambda t: t.physically_active_7d,
        "age grade physically_active_7d",
    ),
    "voters-graduates": split(
        "stevedata/TV16",
        lambda t: t.collegeed == 1,
        lambda t: t.votetrump,
        "uid collegeed votetrump",
    ),
    "assays-women": split(
        "survival/flchain", lambda t: t.sex == "F", lambda t: t.death, "sex death chapter futime"
    ),
    "women-urban": split(
        "wooldridge/fertil2",
        lambda t: t.urban == 1,
        lambda t: t.children,
        "urban urb_educ children",
    ),
    "students-women": split(
        "wooldridge/gpa2", lambda t: t.female == 1, lambda t: t.colgpa, "female colgpa"
    ),
    "earners-married": split(
        "causaldata/cps_mixtape", lambda t: t.marr == 1, lambda t: t.re78, "data_id treat marr re78"
    ),
    "jobs-fastest": split(
        "modeldata/hpc_data",
        lambda t: t["class"] == "VF",
        lambda t: t.num_pending,
        "class num_pending",
    ),
}
