"""Steelyard: may this change to an AI application ship?"""
