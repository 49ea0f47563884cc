"""Twelve more shifts in public tables, of the same kind as those of `natural_shifts`."""

import numpy as np

from natural_shifts import Split


def split(source, is_test, label, left_out):
    return Split(*source.split("/"), is_test, label, left_out)


MORE = {
    "insurance-west": split(
        "AER/HealthInsurance",
        lambda t: t.region == "west",
        lambda t: t.insurance == "yes",
        "region insurance",
    ),
    "college-urban": split(
        "AER/CollegeDistance", lambda t: t.urban == "yes", lambda t: t.education, "urban education"
    ),
    "arrests-later": split(
        "carData/Arrests", lambda t: t.year >= 2001, lambda t: t.released == "Yes", "year released"
    ),
    "doctors-women": split(
        "Ecdat/DoctorContacts", lambda t: t.sex == "female", lambda t: t.mdu > 2, "sex mdu"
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
