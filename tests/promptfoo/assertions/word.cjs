module.exports = "Ahoy";
